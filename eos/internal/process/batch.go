package process

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/eosrelay/relay/eos/internal/checkpoint"
	"github.com/eosrelay/relay/eos/internal/status"
	"github.com/eosrelay/relay/eos/internal/worker"
	"github.com/eosrelay/relay/mapping"
)

// plan is what holds once the latest batch is committed.
type plan struct {
	entries int // How many it has.
	next    checkpoint.Checkpoint
	streak  int
}

// Batch implements [worker.Processor].
func (p *Processor) Batch(ctx context.Context, maxItems int) (*worker.Batch, error) {
	q := &p.queue
	entries, streak, stop := p.untilStop(q.finished[:min(len(q.finished), maxItems)])
	batch := &worker.Batch{Items: make([]*worker.Item, len(entries)), Next: p.committed, Stop: stop}
	batch.Report.Records = make([]status.RecordCounts, len(p.partition.Topics))
	var bad []*entry
	parkedKeys := p.committed.State.Parked.Keys
	for i := range entries {
		e := &entries[i]
		batch.Items[i] = &e.item
		if e.parking != nil {
			countParking(e, p.countsOf(batch, e))
			parkedKeys = e.parking.keys
		}
		if e.item.Bad != nil {
			bad = append(bad, e)
		} else if e.parking == nil || e.parking.kind == releases {
			p.count(e, p.countsOf(batch, e))
		}
		if p.config.Tracer != nil {
			e.stampOutputs()
		}
	}
	batch.Report.Samples = samplesOf(entries)
	if bad != nil {
		p.applyPolicy(batch, bad)
	}

	for _, counts := range batch.Report.Records {
		batch.Next.Late += counts.Late
	}
	next := &batch.Next.Source
	next.NextOffset = q.offsetAfter(len(entries))
	for i := range slices.Backward(entries) {
		if last := &entries[i]; last.isRead() {
			next.RecordsEnd, next.LeaderEpoch = last.item.Offset+1, last.leaderEpoch
			break
		}
	}
	clocks := q.clocksAfter(len(entries))
	if p.ticking {
		clocks = p.tickTo
	}
	var err error
	batch.Next.State, batch.Changelog, err = p.partition.State.Prepare(ctx, latestChanges(entries), clocks)
	if parked := &batch.Next.State.Parked; parked.Records > 0 {
		parked.Keys = parkedKeys
	}
	p.pending = plan{entries: len(entries), next: batch.Next, streak: streak}
	return batch, err
}

func samplesOf(entries []entry) (samples []status.Sample) {
	const most = 16
	step := len(entries)/most + 1
	// A fixed start could fall in step with keys that take turns.
	for i := rand.IntN(step); i < len(entries); i += step {
		if e := &entries[i]; e.isRead() {
			samples = append(samples, status.Sample{Source: e.source[0].Source, Key: e.source[0].Key, StateKey: e.stateKey()})
		}
	}
	return samples
}

// RecordOf returns the record of one of the latest batch's items, or the one that stands for its timer.
func (p *Processor) RecordOf(item int) mapping.Record { return p.queue.finished[item].source[0] }

func (p *Processor) countsOf(batch *worker.Batch, e *entry) *status.RecordCounts {
	return &batch.Report.Records[p.partition.indexOf(&e.source[0])]
}

func countParking(e *entry, counts *status.RecordCounts) {
	switch {
	case e.timer != nil:
	case e.parking.kind == parks:
		counts.Parked++
	case e.parking.kind == releases:
		counts.Released++
	}
}

// count adds a good record to the counts.
func (p *Processor) count(e *entry, counts *status.RecordCounts) {
	changes := len(e.item.Changes)
	if e.parking != nil {
		changes-- // One deletes the parked record.
	}
	switch step := p.config.Step; {
	case e.timer != nil:
		counts.TimersFired++
		counts.Outputs += int64(len(e.item.Outputs))
	case len(e.item.Outputs) > 0:
		counts.Written++
		counts.Outputs += int64(len(e.item.Outputs))
	// Any record but a repeat stores its id, unless it passes the state by.
	case step.DedupeKey != nil && changes == 0 && (e.source[0].Value != nil || step.Tombstones == mapping.MapTombstones):
		counts.Duplicate++
	case e.job != nil && e.job.answered:
		counts.Handled++
	default:
		counts.Filtered++
	}
}

// latestChanges returns the last change that the entries make to each name.
func latestChanges(entries []entry) (changes []mapping.Change) {
	index := map[string]int{}
	for i := range entries {
		for _, change := range entries[i].item.Changes {
			if at, seen := index[change.Name]; seen {
				changes[at] = change
			} else {
				index[change.Name], changes = len(changes), append(changes, change)
			}
		}
	}
	return changes
}

// Reject implements [worker.Processor].
func (p *Processor) Reject(bad []worker.BadItem) (undone bool) {
	for i, b := range bad {
		e := &p.queue.finished[b.Index]
		if e.item.Bad != nil || e.parking != nil && e.parking.kind != releases {
			e.undeliverable = b.Cause
			continue
		}
		refusal := refusalOf(e, b.Cause)
		if e.parking != nil || p.parker.parksFor(refusal) {
			p.meetAgain(bad[i:])
			return true
		}
		changedState := len(e.item.Changes) > 0
		e.item = worker.Item{Offset: e.item.Offset, Bad: refusal}
		if e.timer != nil {
			e.item.Changes = e.timer.ifBad
		}
		p.queue.weigh(e)
		if changedState { // The records behind it may have seen that.
			p.queue.undoFrom(b.Index + 1)
			return true
		}
	}
	return false
}

func refusalOf(e *entry, cause error) *mapping.BadRecordError {
	refusal := &mapping.BadRecordError{Stage: mapping.StageProduce, Err: cause}
	if staged, ok := errors.AsType[*mapping.BadRecordError](cause); ok {
		refusal.Stage = staged.Stage
	}
	if e.source[0].Moment.IsTimer() {
		refusal.Stage = mapping.StageTimer
	}
	return refusal
}

// meetAgain undoes the entries from a refused one on, and has that fail when it is next met. Later refusals may follow
// from the first, so they count only if they cost no more than a retry.
func (p *Processor) meetAgain(bad []worker.BadItem) {
	p.parker.firstRefused = p.queue.finished[bad[0].Index].name()
	for i, b := range bad {
		e := &p.queue.finished[b.Index]
		refused := p.parker.refused
		if e.wasParked() {
			refused = p.parker.refusedReleases
		}
		if i == 0 || p.config.OnError == Park && e.item.Bad == nil && (e.parking == nil || e.parking.kind == releases) {
			refused[e.name()] = refusalOf(e, b.Cause)
		}
		if e.wasParked() && e.parking.removed != nil && e.parking.removed.hasFailed {
			p.parker.retriesFrom = wallClock() + mapping.Clock(refusalPause.Milliseconds())
		}
	}
	p.queue.undoFrom(bad[0].Index)
}

// Committed implements [worker.Processor].
func (p *Processor) Committed(ctx context.Context) error {
	p.committed, p.streak, p.ticking = p.pending.next, p.pending.streak, false
	through, n := rank{offset: p.committed.Source.NextOffset}, p.pending.entries
	for i := range slices.Backward(p.queue.finished[:n]) {
		if last := &p.queue.finished[i]; !last.wasParked() {
			if last.timer != nil {
				through = later(through, rank{offset: last.item.Offset, name: last.timer.name})
			}
			break
		}
	}
	if p.parker != nil {
		p.parker.committed(p.queue.finished[:n])
	}
	if p.config.Tracer != nil {
		p.endSpans(p.queue.finished[:n])
	}
	p.queue.dropFinished(n)
	p.queue.dropBelow(through.offset)
	if p.scheduler != nil {
		p.scheduler.noteCommitted(through)
	}
	return p.partition.State.Apply(ctx)
}
