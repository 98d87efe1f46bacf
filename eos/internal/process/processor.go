// Package process turns a partition's records and timers into items: it decodes, deduplicates, maps, calls the app and encodes,
// and applies the error policy. A run, a redrive and relay map all use it. It knows nothing of Kafka.
package process

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/eosrelay/relay/eos/internal/caller"
	"github.com/eosrelay/relay/eos/internal/checkpoint"
	"github.com/eosrelay/relay/eos/internal/headers"
	"github.com/eosrelay/relay/eos/internal/state"
	"github.com/eosrelay/relay/eos/internal/status"
	"github.com/eosrelay/relay/eos/internal/tracing"
	"github.com/eosrelay/relay/eos/internal/worker"
	"github.com/eosrelay/relay/mapping"
)

// Config is what the processors of an instance have in common.
type Config struct {
	Step *mapping.Step
	// Caller is nil without an app.
	Caller          *caller.Caller
	Author          headers.Author
	Provenance      bool
	OnError         ErrorPolicy
	DeadLetterTopic string
	// MaxConsecutiveErrors stops a partition after so many bad records in a row, unless it is 0.
	MaxConsecutiveErrors int
	Parking              Parking
	// DrainAll makes Drain finish every record, for when offsets do not wait for outputs.
	DrainAll bool
	Budget   *worker.Budget
	// Tracer is nil while tracing is off.
	Tracer *tracing.Tracer
	// OnDeadLetter is told of each one that is committed.
	OnDeadLetter func(source mapping.Position, stage mapping.Stage, cause string)
}

// HasChangelog reports whether the pipeline keeps state, ids or parked records.
func (c *Config) HasChangelog() bool { return c.Step.Remembers() || c.Parking.On() }

// State is one partition's committed state.
type State interface {
	mapping.StateStore
	// Restore makes it the state of a checkpoint. Unmoved returns an error if another owner has committed since.
	Restore(ctx context.Context, from checkpoint.Checkpoint, unmoved func() error) error
	Committed() checkpoint.State
	// Timers returns the names of up to so many timers, in the order in which they are due, from a name on.
	Timers(from string, limit int) ([]string, error)
	// Parked hands each parked record to take.
	Parked(ctx context.Context, take func(*state.Parked) error) error
	// Prepare returns what to commit for some changes, which name each entry once. It changes nothing.
	Prepare(ctx context.Context, changes []mapping.Change, now mapping.Clocks) (checkpoint.State, []mapping.Record, error)
	// Apply is told that what Prepare has last returned is committed.
	Apply(ctx context.Context) error
	// Sweeping reports whether Prepare would look for expired entries even without changes.
	Sweeping() bool
	Close()
}

// Partition is what a processor has of its own.
type Partition struct {
	State State
	// Topics has more than one if they share the state.
	Topics []Topic
	Status *status.Partition
	// Requests and OnClose may be nil.
	Requests *Requests
	OnClose  func()
}

// Topic is the source of some of a partition's records.
type Topic struct {
	Name string
	// ID goes into idempotency keys.
	ID  string
	Log *slog.Logger
}

// indexOf returns which of the topics a record is from. A timer may have been set by a former source, and then counts as
// the first topic's.
func (p *Partition) indexOf(r *mapping.Record) int {
	for i := 1; i < len(p.Topics); i++ {
		if p.Topics[i].Name == r.Source.Topic {
			return i
		}
	}
	return 0
}

func (p *Partition) topicOf(r *mapping.Record) *Topic { return &p.Topics[p.indexOf(r)] }

// Processor implements [worker.Processor].
type Processor struct {
	config    *Config
	partition Partition
	queue     queue
	scheduler *scheduler // Nil without an app.
	parker    *parker    // Nil while parking is off, and in a redrive, which leaves parked records alone.
	ready     chan struct{}

	// committed is the checkpoint at which the queue begins, and on whose state its items build.
	committed checkpoint.Checkpoint
	streak    int // Bad records in a row, up to there.
	pending   plan
	// While ticking, the next batch has no items, and moves the clocks to tickTo.
	ticking bool
	tickTo  mapping.Clocks
}

// New returns a processor that must be resumed before any other use. Its calls to the app end with owning.
func New(owning context.Context, config *Config, partition Partition) *Processor {
	p := &Processor{config: config, partition: partition, ready: make(chan struct{}, 1)}
	p.queue.overlay.state = partition.State
	if config.Caller != nil {
		p.scheduler = newScheduler(owning, p)
	}
	if config.Parking.On() && !config.Author.Redriving {
		p.parker = newParker(owning, p)
	}
	return p
}

// Resume implements [worker.Processor].
func (p *Processor) Resume(ctx context.Context, from checkpoint.Checkpoint, at checkpoint.Position, unmoved func() error) error {
	p.dropCommitted(at.NextOffset)
	if err := p.partition.State.Restore(ctx, from, unmoved); err != nil {
		return err
	}
	from.Source, from.State = at, p.partition.State.Committed()
	// After a commit that was not ours, or that we never heard of, the items may have seen another state.
	was, is := p.committed, from
	moved := was.Source.NextOffset != is.Source.NextOffset || was.State.Clocks() != is.State.Clocks() || was.State.Digest != is.State.Digest
	if moved && p.config.HasChangelog() || p.parker != nil && !p.parker.loaded {
		p.queue.undoFrom(0)
	}
	if p.parker != nil && (moved || !p.parker.loaded) {
		if err := p.parker.load(ctx); err != nil {
			return err
		}
	}
	p.committed, p.ticking = from, false
	p.warnOfPartialWindows()
	return nil
}

func (p *Processor) dropCommitted(nextOffset int64) {
	p.abandonSpans(nextOffset)
	p.queue.dropBelow(nextOffset)
	if p.scheduler != nil {
		p.scheduler.noteCommitted(rank{offset: nextOffset})
	}
}

// Discard implements [worker.Processor].
func (p *Processor) Discard() {
	p.abandonSpans(math.MaxInt64)
	p.queue = queue{overlay: overlay{state: p.partition.State}, parked: p.queue.parked, revision: p.queue.revision + 1}
	if p.parker != nil {
		p.parker.loaded = false
	}
}

// Add implements [worker.Processor].
func (p *Processor) Add(d worker.Delivery) {
	before := len(p.queue.waiting)
	p.queue.add(d)
	if p.config.Tracer != nil {
		p.startSpans(p.queue.waiting[before:])
	}
}

// Ready implements [worker.Processor].
func (p *Processor) Ready() <-chan struct{} { return p.ready }

func (p *Processor) signalReady() {
	select {
	case p.ready <- struct{}{}:
	default:
	}
}

// Process implements [worker.Processor].
func (p *Processor) Process(ctx context.Context, maxItems int, deadline time.Time) (worker.Progress, error) {
	if p.parker != nil {
		p.parker.beginRound()
		defer p.parker.endRound()
	}
	var err error
	switch {
	case p.ticking:
	case p.scheduler != nil:
		err = p.scheduler.advance(ctx, maxItems)
	default:
		err = p.mapInOrder(ctx, maxItems, deadline)
	}
	return p.progress(maxItems), err
}

// Drain implements [worker.Processor].
func (p *Processor) Drain(ctx context.Context, maxItems int) worker.Progress {
	switch {
	case p.ticking:
	case p.scheduler != nil:
		p.scheduler.drain(ctx, maxItems)
	case p.config.DrainAll:
		_ = p.mapInOrder(ctx, maxItems, time.Now().Add(timeSlice)) // After an outage, what is finished can still commit.
	}
	return p.progress(maxItems)
}

// Suspend implements [worker.Processor].
func (p *Processor) Suspend() {
	if s := p.scheduler; s != nil && s.draining != nil {
		s.endDraining()
		s.draining = nil
	}
	p.partition.State.Close()
}

// Unsaved implements [worker.Processor].
func (p *Processor) Unsaved() bool {
	return p.scheduler != nil && (p.scheduler.calls.unsaved() || p.parker != nil && p.parker.calls.unsaved.Load())
}

// mapInOrder is Process without an app.
func (p *Processor) mapInOrder(ctx context.Context, maxItems int, deadline time.Time) error {
	finishNext := p.finishRecord
	if p.config.Step.Timing.On() {
		finishNext = p.finishInTime
	}
	if p.parker != nil {
		finishNext = p.finishWithParking
	}
	inTime, cancel := context.WithDeadline(ctx, deadline) // Reading the clock for each record would cost more.
	defer cancel()
	for !p.batchIsFull(maxItems) && ctx.Err() == nil {
		if finished, err := finishNext(ctx); !finished {
			return err
		}
		if inTime.Err() != nil {
			p.signalReady()
			break
		}
	}
	return nil
}

// finishWithParking lets parked records and new ones take turns, and reports whether there was any of either.
func (p *Processor) finishWithParking(ctx context.Context) (finished bool, err error) {
	var released bool
	if p.parker.inUse() {
		if released, err = p.parker.releaseNext(ctx); err != nil {
			return false, err
		}
	}
	if p.parker.inUse() || p.config.Step.Timing.On() {
		finished, err = p.finishInTime(ctx)
	} else {
		finished, err = p.finishRecord(ctx)
	}
	if err != nil && !errors.Is(err, errNoRoom) {
		return false, err
	}
	return finished || released, nil
}

// finishRecord finishes the next record of a step without an app and without timers, and reports whether there was one.
func (p *Processor) finishRecord(ctx context.Context) (finished bool, err error) {
	q := &p.queue
	if len(q.waiting) == 0 {
		return false, nil
	}
	e := &q.waiting[0]
	now := p.advance(q.clocksAfter(len(q.finished)), &e.source[0], 0)
	result := mapping.Result{Outputs: e.source[:]}
	if p.config.Provenance || !p.config.Step.CopyInPlace(&e.source[0]) { // A dead letter must not get the provenance header.
		result, err = p.config.Step.Apply(ctx, e.source[0], &q.overlay, now.Record)
	}
	bad, err := p.takeResult(&e.source[0], e.offset, result, err)
	if p.parker.parksFor(bad) { // That takes the names which only a visit tells.
		return p.finishInTime(ctx)
	}
	if err == nil {
		q.finishRecord(result, now, bad)
	}
	return err == nil, err
}

// takeResult shows a record's changes to the records behind it, or says why it has none.
func (p *Processor) takeResult(r *mapping.Record, offset int64, result mapping.Result, err error) (*mapping.BadRecordError, error) {
	if err != nil {
		if bad, isBad := errors.AsType[*mapping.BadRecordError](err); isBad {
			return bad, nil
		}
		return nil, p.outage(r, offset, err)
	}
	if p.config.Provenance {
		headers.AddProvenance(p.config.Author, result.Outputs)
	}
	p.queue.overlay.add(result.Changes)
	return nil, nil
}

// outage has the worker wait, unless the state has asked for something else.
func (p *Processor) outage(r *mapping.Record, offset int64, err error) error {
	return worker.Wait.For(fmt.Errorf("map %s: %w", p.describe(r, offset), err))
}

func (p *Processor) progress(maxItems int) worker.Progress {
	q, few := &p.queue, 0
	progress := worker.Progress{Unfinished: len(q.waiting), Oldest: q.oldest(), Full: p.ticking || p.batchIsFull(maxItems), Sweeping: p.partition.State.Sweeping()}
	if s := p.scheduler; s != nil {
		progress.Unfinished, few = progress.Unfinished+len(s.jobs)-s.records, p.config.Caller.Concurrency
	}
	if p.parker != nil && p.parker.isFull { // That may be a timer, which the queue does not have.
		progress.Unfinished = max(progress.Unfinished, 1)
	}
	progress.Moves = len(q.finished) > 0 || progress.Unfinished == 0 && q.end > q.start || p.ticking
	progress.CaughtUp = q.caughtUp && len(q.finished) > 0 && progress.Unfinished <= few
	if !progress.Moves && progress.Unfinished == 0 {
		progress.NextTick = p.nextTick()
	}
	return progress
}

// These keep transactions worth their five requests when many partitions share the budget. A batch may always have the
// first weight, and up to the second if the partition has borrowed as much for its records.
const minBatchWeight, borrowedBatchWeight = 256 << 10, 4 << 20

func (p *Processor) ownBatchWeight() int64 {
	share := p.config.Budget.Share()
	if p.committed.State.Timing.Timers > 0 { // Those that fire may have the room that no record takes.
		return max(share/2, share-p.queue.held, minBatchWeight)
	}
	return max(share/2, minBatchWeight)
}

func (p *Processor) batchIsFull(maxItems int) bool {
	q := &p.queue
	return len(q.finished) >= maxItems ||
		q.finishedWeight >= min(q.held, borrowedBatchWeight) && q.finishedWeight >= p.ownBatchWeight()
}

// Close implements [worker.Processor].
func (p *Processor) Close() {
	if p.scheduler != nil {
		p.scheduler.close()
	}
	if p.parker != nil {
		p.parker.close()
	}
	p.partition.State.Close()
	p.Discard()
	if p.partition.OnClose != nil {
		p.partition.OnClose()
	}
}
