package process

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/eosrelay/relay/eos/internal/headers"
	"github.com/eosrelay/relay/eos/internal/state"
	"github.com/eosrelay/relay/eos/internal/tracing"
	"github.com/eosrelay/relay/mapping"
)

// release is one attempt at a parked record or timer.
type release struct {
	job
	parked *parked
	stored *state.Parked
	source [1]mapping.Record
	// renamed says that today's settings give it other names than are stored.
	renamed bool
}

// releaseNext tries the next parked record whose turn has come, in a step without an app. It reports whether there was one.
func (k *parker) releaseNext(ctx context.Context) (tried bool, err error) {
	for !tried {
		r, deferred := k.take(true), len(k.deferred)
		if r == nil {
			break
		}
		t, err := k.begin(ctx, r)
		if t != nil {
			err = k.conclude(ctx, t)
		}
		if err != nil {
			k.index.putBack(r)
			return false, err
		}
		tried = len(k.deferred) == deferred
	}
	return tried, nil
}

// begin runs the mapper for a record that has been taken. It returns nil if there is nothing more to do. An error is an outage.
func (k *parker) begin(ctx context.Context, r *parked) (*release, error) {
	if early, err := k.isEarly(r); early || err != nil {
		k.deferred = append(k.deferred, r)
		return nil, err
	}
	t, err := k.read(r)
	switch {
	case err != nil:
		return nil, err
	case r.givenUp && !r.isTimer():
		k.giveUp(t, t.skipCause())
		return nil, nil
	}
	if canceled, err := k.isCanceled(t); canceled || err != nil {
		if canceled {
			k.finish(t, &parkingStep{kind: tidies, removed: r}, mapping.Result{}, nil)
		}
		return nil, err
	}
	if err := k.open(ctx, t); err != nil {
		return nil, k.processor.outage(t.record, t.record.Source.Offset, err)
	}
	if !r.isFirst || k.calls.overlap(t) {
		k.deferred = append(k.deferred, r)
		return nil, nil
	}
	clocks := mapping.Clocks{Record: r.id.Clock, Event: t.stored.Event, Watermark: t.stored.Watermark}
	if err := t.visit.BeginAt(ctx, &k.queue.overlay, clocks); err != nil {
		return nil, k.processor.outage(t.record, t.record.Source.Offset, err)
	}
	switch refusal := k.refusedReleases[r.id.Name()]; {
	case r.givenUp:
		k.giveUp(t, t.skipCause())
	case refusal != nil:
		k.takeBad(t, refusal)
	default:
		return t, nil
	}
	return nil, nil
}

// isEarly reports whether a parked timer has to wait for the partition, which may yet meet a record or a timer of its key
// that comes before it.
func (k *parker) isEarly(r *parked) (early bool, err error) {
	if !r.isTimer() {
		return false, nil
	}
	now, next := k.queue.clocksAfter(len(k.queue.finished)), ""
	switch s := k.processor.scheduler; {
	case s == nil:
		next, _, err = k.processor.timerBefore("", now, now)
	case len(s.jobs) == 0:
		next, _, err = k.processor.timerBefore(s.timers.from, now, now)
	default:
		next = s.jobs[0].name
	}
	due := mapping.Clock(r.turn / 2)
	nextDue, _, isTimer := mapping.ParseTimerName(next)
	return due > now.Watermark || isTimer && nextDue <= due, err
}

func (k *parker) read(r *parked) (*release, error) {
	entry, err := k.queue.overlay.Get(r.id.Name())
	if err != nil {
		return nil, err
	}
	stored, err := state.DecodeParked(r.id.Name(), entry)
	if err != nil {
		return nil, err
	}
	t := &release{parked: r, stored: stored, source: [1]mapping.Record{stored.Record}}
	t.record, t.crashes = &t.source[0], int(r.crashes)
	t.span = k.processor.config.Tracer.Start(t.record)
	if r.isTimer() {
		t.firing = &firing{name: stored.Timer, record: t.source}
	}
	return t, nil
}

// isCanceled reports whether a record that came before a parked timer has canceled or moved it.
func (k *parker) isCanceled(t *release) (bool, error) {
	due, stateName, isTimer := mapping.ParseTimerName(t.stored.Timer)
	if !isTimer {
		return false, nil
	}
	entry, err := k.queue.overlay.Get(stateName)
	return err == nil && entry.Timer != due, err
}

// open gives a release its visit. Its names may not be those that are stored, as when its state key comes from a table.
func (k *parker) open(ctx context.Context, t *release) (err error) {
	if k.calls != nil {
		err = k.calls.open(ctx, t)
	} else {
		t.visit = new(mapping.Visit)
		if err = t.visit.Open(ctx, k.processor.config.Step, t.record); err == nil {
			err = t.visit.NameState(ctx)
		}
	}
	if err != nil {
		return err
	}
	r, stored := t.parked, t.stored
	was := hashesOf(stored.OrderNames())
	addNames(stored, t.visit)
	names := hashesOf(stored.OrderNames())
	t.renamed = names != was
	if names != r.names {
		k.index.setPresent(r, false)
		r.names = names
		k.index.setPresent(r, true)
		k.index.change(r, func() { r.taken = true })
	}
	return nil
}

// conclude takes what has come of a visit that is over. An error is an outage.
func (k *parker) conclude(ctx context.Context, t *release) error {
	result, err := t.visit.Finish(ctx)
	switch bad, isBad := errors.AsType[*mapping.BadRecordError](err); {
	case isBad:
		k.takeBad(t, bad)
		return nil
	case err != nil:
		return k.processor.outage(t.record, t.record.Source.Offset, err)
	}
	if config := k.processor.config; config.Provenance {
		headers.AddProvenance(headers.Author{Group: config.Author.Group, Releasing: true}, result.Outputs)
	}
	step := &parkingStep{kind: releases, removed: t.parked}
	result.Changes, err = k.parkPassedTimers(t, result.Changes, step)
	if err == nil {
		k.finish(t, step, result, nil)
	}
	return err
}

// parkPassedTimers replaces each timer that a release sets for a time which the partition has passed with a parked one.
func (k *parker) parkPassedTimers(t *release, changes []mapping.Change, step *parkingStep) ([]mapping.Change, error) {
	passed, from := k.queue.clocksAfter(len(k.queue.finished)).Watermark, ""
	if s := k.processor.scheduler; s != nil {
		passed, from = s.lastClocks().Watermark, s.timers.from
	}
	for i, change := range slices.Clone(changes) {
		due, _, isTimer := mapping.ParseTimerName(change.Name)
		if !isTimer || change.Value == nil || due > passed && change.Name >= from {
			continue
		}
		timer, err := newFiring(change.Name, change.Entry)
		if err != nil {
			return nil, err
		}
		clocks := mapping.Clocks{Record: t.parked.id.Clock, Event: max(t.stored.Event, due), Watermark: max(t.stored.Watermark, due)}
		changes[i].Entry = mapping.Entry{}
		changes = append(changes, k.add(parkedTimer(timer, change.Entry), clocks, step))
	}
	return changes, nil
}

func (k *parker) takeBad(t *release, bad *mapping.BadRecordError) {
	delete(k.refusedReleases, t.parked.id.Name())
	if k.parksFor(bad) {
		k.failed(t, bad, &mapping.AppError{})
		return
	}
	k.finish(t, &parkingStep{kind: releases, removed: t.parked, givenUp: t.parked.givenUp}, mapping.Result{}, bad)
}

// failed leaves a record parked, unless it is given up or its time is over. An app that is down gives up nothing.
func (k *parker) failed(t *release, bad *mapping.BadRecordError, outage *mapping.AppError) {
	r, failure, earlier := t.parked, failureOf(bad), t.stored.Failure
	if earlier != nil {
		failure.Since = earlier.Since
	}
	appIsDown := outage.Unreached || outage.Err != nil && k.processor.config.Caller.Evidence().FailsAll
	if timeout := k.timeoutOf(failure); r.givenUp || timeout != 0 && timeout <= wallClock() && !appIsDown {
		k.giveUp(t, bad)
		return
	}
	// A cause may differ at every attempt, so an owner stores only the first that it sees.
	isNews := earlier == nil || r.nextTry == 0 && (t.renamed || *failure != *earlier)
	k.calls.forget(r.id)
	k.backOff(r, failure, outage.RetryAfter)
	t.span.End(tracing.Ending{Outcome: tracing.Parked, Stage: bad.Stage, Released: true})
	if isNews {
		t.stored.Failure = failure
		k.finish(t, &parkingStep{kind: tidies, failure: failure}, mapping.Result{Changes: []mapping.Change{t.stored.Change()}}, nil)
	}
}

var errSkipped = errors.New("it was parked behind another record, and skipped with relay parked skip")

func (t *release) skipCause() *mapping.BadRecordError {
	if failure := t.stored.Failure; failure != nil {
		return &mapping.BadRecordError{Stage: failure.Stage, Err: errors.New(failure.Cause)}
	}
	return &mapping.BadRecordError{Stage: mapping.StageParked, Err: errSkipped}
}

func (k *parker) giveUp(t *release, bad *mapping.BadRecordError) {
	if t.firing != nil {
		bad = &mapping.BadRecordError{Stage: mapping.StageTimer, Err: bad.Err}
	}
	k.finish(t, &parkingStep{kind: releases, removed: t.parked, givenUp: true}, mapping.Result{}, bad)
}

// finish gives a release its entry, behind all that are finished.
func (k *parker) finish(t *release, step *parkingStep, result mapping.Result, bad *mapping.BadRecordError) {
	q := k.queue
	e := entry{origin: origin{source: &t.source, span: t.span}, timer: t.firing, parking: step}
	if t.answered {
		e.job = &t.job
	}
	policy := DeadLetter
	if bad != nil {
		policy = k.processor.policyOf(&e, bad)
		// The later ones may have been refused for what this record would have changed.
		maps.DeleteFunc(k.refused, func(name string, _ *mapping.BadRecordError) bool { return name != k.firstRefused })
	}
	if bad != nil && t.firing != nil {
		result.Changes = t.visit.ChangesIfBad(policy == DeadLetter)
	}
	if step.removed != nil {
		result.Changes = append(result.Changes, mapping.Change{Name: t.parked.id.Name()})
		if policy != Stop { // The records behind it must not be acted on.
			k.index.setPresent(t.parked, false)
		}
	}
	step.id, e.item.Offset = t.parked.id, q.offsetOfWaiting(0)
	clocks := q.clocksAfter(len(q.finished))
	q.overlay.add(result.Changes)
	q.finished = append(q.finished, e)
	q.fillLast(result, clocks, bad)
	q.markLast(step)
}

// delayRetry has the record that has just been parked wait for as long as the app has asked.
func (k *parker) delayRetry(j *job) {
	step := k.queue.finished[len(k.queue.finished)-1].parking
	r := step.added[0]
	r.crashes, r.failures = uint16(min(j.crashes, 1<<15)), 0
	k.backOff(r, step.failure, time.Until(j.notBefore))
}
