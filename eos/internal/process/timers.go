package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eosrelay/relay/eos/internal/checkpoint"
	"github.com/eosrelay/relay/eos/internal/state"
	"github.com/eosrelay/relay/eos/internal/tracing"
	"github.com/eosrelay/relay/eos/internal/worker"
	"github.com/eosrelay/relay/mapping"
)

// An idle partition commits its clock when a timer is due or a window ends, though for the latter not more often than
// the first of these. Otherwise it does so only for people to see.
const minTickGap, maxTickGap = time.Second, 10 * time.Second

// firing is a timer that fires, or a window that closes.
type firing struct {
	name   string
	record [1]mapping.Record
	// ifBad removes the timer and leaves its state, in case the broker refuses one of its outputs.
	ifBad []mapping.Change
	span  *tracing.Span // Nil unless it is sampled.
}

func newFiring(name string, entry mapping.Entry) (*firing, error) {
	record, err := mapping.TimerRecord(name, entry)
	return &firing{name: name, record: [1]mapping.Record{record}}, worker.Stop.For(err)
}

func (f *firing) weight() (bytes int64) {
	for _, change := range f.ifBad {
		bytes += int64(len(change.Value))
	}
	return bytes + worker.Cost(&f.record[0])
}

// describe names a record, or the timer that it stands for, in a message.
func (p *Processor) describe(r *mapping.Record, offset int64) string {
	ofTopic := ""
	if len(p.partition.Topics) > 1 {
		offset, ofTopic = r.Source.Offset, " of "+r.Source.Topic
	}
	if !r.Moment.IsTimer() {
		return fmt.Sprint("offset ", offset, ofTopic)
	}
	return fmt.Sprintf("the timer that offset %d%s set for %s", r.Source.Offset, ofTopic, r.Moment.EventTime.Time().Format(time.RFC3339Nano))
}

// firesTimers is false in a redrive, which leaves the clock and the pending timers to the partition's owner.
func (p *Processor) firesTimers() bool {
	return p.config.Step.Timing.On() && !p.config.Author.Redriving
}

// advance returns the clocks after a record. A dead letter does not move them: after a replay it may lie far ahead of
// the partition's offset, and would expire the state and the timers that the records between build on.
func (p *Processor) advance(c mapping.Clocks, r *mapping.Record, eventTime mapping.Clock) mapping.Clocks {
	if p.config.Author.Redriving || !p.config.Step.Remembers() {
		return c
	}
	if r.Unordered {
		c.Record = cmp.Or(c.Record, c.Record.After(r)) // What it stores needs a time to expire from.
		return c
	}
	c.Record = c.Record.After(r)
	if p.config.Step.Timing.On() {
		c = p.config.Step.Timing.Advance(c, eventTime)
	}
	return c
}

// shownClocks returns the clocks by which a record's windows are open or closed.
func (p *Processor) shownClocks(c mapping.Clocks) mapping.Clocks {
	if p.config.Author.Redriving {
		c.Watermark = max(c.Watermark, p.committed.State.Timing.Closed)
	}
	return c
}

// timerBefore returns the next timer, from a name on, that fires before the clocks have gone from now to then. Its clocks
// are those of the record that makes it due, so that a new owner fires the rest of them just the same.
func (p *Processor) timerBefore(from string, now, then mapping.Clocks) (name string, at mapping.Clocks, err error) {
	if !p.firesTimers() {
		return "", now, nil
	}
	name, err = p.queue.overlay.nextTimer(from, then.Watermark)
	return name, clocksOfTimer(name, now, then), err
}

func clocksOfTimer(name string, now, then mapping.Clocks) mapping.Clocks {
	if due, _, _ := mapping.ParseTimerName(name); due > now.Watermark {
		now.Event, now.Watermark = then.Event, then.Watermark
	}
	return now
}

// finishInTime finishes the next timer or record of a step without an app, and reports whether there was one.
func (p *Processor) finishInTime(ctx context.Context) (finished bool, err error) {
	q := &p.queue
	now := q.clocksAfter(len(q.finished))
	if fired, err := p.fireBefore(ctx, now, now); fired || err != nil || len(q.waiting) == 0 {
		return fired, err
	}
	e := &q.waiting[0]
	var visit mapping.Visit
	defer visit.Close()
	if err := visit.Open(ctx, p.config.Step, &e.source[0]); err != nil {
		return false, p.outage(&e.source[0], e.offset, err)
	}
	then := p.advance(now, &e.source[0], visit.EventTime())
	if then.Watermark > now.Watermark {
		if fired, err := p.fireBefore(ctx, now, then); fired || err != nil {
			return fired, err
		}
	}
	err = p.finishVisit(ctx, &visit, then)
	return err == nil, err
}

// finishVisit maps the first waiting record, or parks it.
func (p *Processor) finishVisit(ctx context.Context, visit *mapping.Visit, then mapping.Clocks) error {
	q, k := &p.queue, p.parker
	e := &q.waiting[0]
	if k != nil {
		if err := visit.NameState(ctx); err != nil {
			return p.outage(&e.source[0], e.offset, err)
		}
	}
	if k.inUse() {
		if seenName, stateName := visit.Names(); k.index.holds(state.OrderNames(e.source[0].Key, seenName, stateName)) {
			return k.parkRecord(visit, then, nil)
		}
		if len(k.refused) > 0 && k.refused[recordName(e.offset)] != nil {
			return k.parkRecord(visit, then, k.refused[recordName(e.offset)])
		}
	}
	result, err := complete(ctx, visit, &q.overlay, p.shownClocks(then))
	bad, err := p.takeResult(&e.source[0], e.offset, result, err)
	if k.parksFor(bad) {
		return k.parkRecord(visit, then, bad)
	}
	if err == nil {
		q.finishRecord(result, then, bad)
	}
	return err
}

func complete(ctx context.Context, visit *mapping.Visit, store mapping.StateStore, now mapping.Clocks) (mapping.Result, error) {
	if err := visit.BeginAt(ctx, store, now); err != nil {
		return mapping.Result{}, err
	}
	return visit.Finish(ctx)
}

func (p *Processor) fireBefore(ctx context.Context, now, then mapping.Clocks) (fired bool, err error) {
	name, at, err := p.timerBefore("", now, then)
	if name == "" {
		return false, err
	}
	err = p.fire(ctx, name, at)
	return err == nil, err
}

// Fire makes the next item of a pending timer, whether or not that is due. It is for a step without an app.
func (p *Processor) Fire(ctx context.Context, name string) error {
	return p.fire(ctx, name, p.queue.clocksAfter(len(p.queue.finished)))
}

func (p *Processor) fire(ctx context.Context, name string, at mapping.Clocks) error {
	q, k := &p.queue, p.parker
	switch {
	case !k.inUse():
	case k.index.holds([]string{orderNameOfTimer(name)}):
		return k.parkTimer(name, at, nil)
	case k.refused[name] != nil:
		return k.parkTimer(name, at, k.refused[name])
	}
	entry, err := q.overlay.Get(name)
	if err != nil {
		return err
	}
	timer, err := newFiring(name, entry)
	if err != nil {
		return err
	}
	timer.span = p.config.Tracer.Start(&timer.record[0])
	var visit mapping.Visit
	defer visit.Close()
	if err := visit.Open(ctx, p.config.Step, &timer.record[0]); err != nil {
		return p.outage(&timer.record[0], 0, err)
	}
	result, err := complete(ctx, &visit, &q.overlay, at)
	if bad, _ := errors.AsType[*mapping.BadRecordError](err); k.parksFor(bad) {
		return k.parkTimer(name, at, bad)
	}
	result, bad, err := p.takeTimerResult(timer, &visit, result, err)
	if err == nil {
		q.finishTimer(timer, result, at, bad)
	}
	return err
}

// takeTimerResult is takeResult for a timer, which is removed even if it is bad.
func (p *Processor) takeTimerResult(timer *firing, visit *mapping.Visit, result mapping.Result, err error) (mapping.Result, *mapping.BadRecordError, error) {
	if err == nil || errors.As(err, new(*mapping.BadRecordError)) {
		timer.ifBad = visit.ChangesIfBad(p.config.OnError == DeadLetter)
	}
	bad, err := p.takeResult(&timer.record[0], 0, result, err)
	if bad != nil {
		result.Changes = timer.ifBad
		p.queue.overlay.add(result.Changes)
	}
	return result, bad, err
}

// Tick implements [worker.Processor]. Nothing builds on the new clock until that is committed. Otherwise an app could be
// called for a timer which, after a crash, a record that has come meanwhile would cancel.
func (p *Processor) Tick(now time.Time) {
	p.tickTo = p.config.Step.Timing.Advance(p.committed.State.Clocks(), mapping.Clock(now.UnixMilli()))
	p.ticking = true
}

// nextTick is [worker.Progress.NextTick] for a processor that has nothing to do.
func (p *Processor) nextTick() time.Time {
	timing, committed := &p.config.Step.Timing, p.committed.State.Timing
	if !p.firesTimers() || timing.RecordClock {
		return time.Time{}
	}
	after := func(t mapping.Clock, d time.Duration) mapping.Clock { return t + mapping.Clock(d.Milliseconds()) }
	next := after(committed.Clock, maxTickGap)
	if timing.Windows.Size != 0 {
		next = min(next, max(after(timing.Windows.NextEnd(committed.Watermark), timing.Lateness), after(committed.Clock, minTickGap)))
	}
	if committed.Timers > 0 {
		next = min(next, after(committed.NextDue, timing.Lateness))
	}
	return next.Time()
}

// warnOfPartialWindows says so if a partition begins to count behind records that it has not counted.
func (p *Processor) warnOfPartialWindows() {
	if at := p.committed; p.firesTimers() && at.State.Timing.Windows != "" && at.SkipsWindowedRecords() {
		p.partition.Topics[0].Log.Warn(checkpoint.PartialWindows, "offset", at.Source.NextOffset)
	}
}
