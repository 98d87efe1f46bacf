package process

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/eosrelay/relay/eos/internal/tracing"
	"github.com/eosrelay/relay/eos/internal/worker"
	"github.com/eosrelay/relay/mapping"
)

// origin is what an entry has from the start, and keeps however often it is mapped.
type origin struct {
	source      *[1]mapping.Record // As an array, so that a copy can be its own list of outputs.
	job         *job               // Nil without an app.
	span        *tracing.Span      // Nil unless it is sampled.
	cost        int64              // The memory that the record takes.
	leaderEpoch int32
	skipLogged  bool
	// knownHeaderless spares a look at a record that has long left the processor's cache.
	knownHeaderless bool
}

// waitingRecord is one that is read, and not yet finished.
type waitingRecord struct {
	offset int64
	origin
}

// entry is a source record or a timer that fires, met in its turn or released, and what has come of it.
type entry struct {
	item worker.Item
	origin
	timer   *firing        // Nil for a record that was read.
	parking *parkingStep   // Nil unless it parks or releases something.
	clocks  mapping.Clocks // The partition's, after this entry.
	weight  int64          // The memory that writing its item takes.
	// undeliverable is why the broker refused the record's dead letter.
	undeliverable error
}

// wasParked reports whether the entry is for a record or a timer that has had its turn before.
func (e *entry) wasParked() bool { return e.parking != nil && e.parking.kind != parks }

// isRead reports whether the entry is that of the record at its offset.
func (e *entry) isRead() bool { return e.timer == nil && !e.wasParked() }

// name tells an entry's record or timer from all others of the partition.
func (e *entry) name() string {
	switch {
	case e.wasParked():
		return e.parking.id.Name()
	case e.timer != nil:
		return e.timer.name
	}
	return recordName(e.item.Offset)
}

// stateKey returns the key under which the record has had its turn with the app, or "".
func (e *entry) stateKey() string {
	if e.job == nil {
		return ""
	}
	_, name := e.job.visit.Names()
	return strings.TrimPrefix(name, mapping.StatePrefix)
}

// queue holds the records that are read and not yet committed, and the timers that have fired among them.
type queue struct {
	overlay  overlay
	parked   *parkedIndex // Nil while nothing can be parked.
	releases int          // How many finished entries are of records that were parked.

	// Between them, finished and then waiting have every record from offset start up to end, in order. The finished
	// entries have their items, and only those include timers.
	finished       []entry
	waiting        []waitingRecord
	start, end     int64
	array          []waitingRecord // What waiting is a part of.
	held           int64           // The cost of the records.
	finishedWeight int64
	caughtUp       bool // The last delivery reached the end of the log.
	// revision changes whenever what lies beyond the finished entries is dropped or undone.
	revision int
}

func (q *queue) add(d worker.Delivery) {
	q.makeRoom(len(d.Records))
	for i := range d.Records {
		r := &d.Records[i]
		offset := r.Source.Offset
		if d.Offsets != nil {
			offset = d.Offsets[i]
		}
		if offset >= q.start { // A redrive's source reads on through what another redrive has committed.
			cost := worker.Cost(r)
			q.waiting = append(q.waiting, waitingRecord{offset, origin{
				source: (*[1]mapping.Record)(d.Records[i:]), cost: cost, leaderEpoch: d.LeaderEpoch, knownHeaderless: len(r.Headers) == 0,
			}})
			q.held += cost
		}
	}
	q.end, q.caughtUp = max(q.end, d.NextOffset), d.CaughtUp
}

// makeRoom moves the waiting records back to the start of their array when they have reached its end.
func (q *queue) makeRoom(more int) {
	need := len(q.waiting) + more
	if need <= cap(q.waiting) {
		return
	}
	if need > len(q.array)*3/4 || need < len(q.array)/16 {
		q.array = make([]waitingRecord, need*3/2)
	}
	old := q.waiting
	q.waiting = q.array[:copy(q.array, old)]
	clear(q.array[len(old):])
}

// dropFinished forgets the first n entries, which are committed.
func (q *queue) dropFinished(n int) {
	for i := range n {
		e := &q.finished[i]
		q.held, q.finishedWeight = q.held-e.cost, q.finishedWeight-e.weight
		q.overlay.release(e.item.Changes)
		if e.wasParked() {
			q.releases--
		}
	}
	q.finished = slices.Delete(q.finished, 0, n)
	if n < cap(q.finished)/16 {
		q.finished = append([]entry(nil), q.finished...)
	}
	// A partition that has worked off a backlog may get no further record, and would keep the room for it for ever.
	if q.caughtUp && len(q.finished)+len(q.waiting) == 0 && len(q.array)+cap(q.finished) > idleEntries {
		q.finished, q.waiting, q.array = nil, nil, nil
	}
}

// idleEntries is how many entries a partition that has caught up may keep room for.
const idleEntries = 2048

// dropBelow forgets the records below an offset, which are committed, and the timers that fired before them.
func (q *queue) dropBelow(offset int64) {
	q.start, q.end = offset, max(q.end, offset)
	if n, _ := slices.BinarySearchFunc(q.finished, offset, func(e entry, offset int64) int { return cmp.Compare(e.item.Offset, offset) }); n > 0 {
		q.dropFinished(n)
	}
	for len(q.waiting) > 0 && q.waiting[0].offset < offset {
		q.held -= q.waiting[0].cost
		q.dropFirstWaiting()
		q.revision++
	}
}

func (q *queue) dropFirstWaiting() { q.waiting[0], q.waiting = waitingRecord{}, q.waiting[1:] }

// finishRecord notes what came of the first waiting record. Its changes are in the overlay already.
func (q *queue) finishRecord(result mapping.Result, clocks mapping.Clocks, bad *mapping.BadRecordError) {
	q.finished = append(q.finished, entry{})
	e, first := &q.finished[len(q.finished)-1], &q.waiting[0]
	e.item.Offset, e.origin = first.offset, first.origin
	q.dropFirstWaiting()
	q.fillLast(result, clocks, bad)
}

// finishTimer is finishRecord for a timer that has fired.
func (q *queue) finishTimer(timer *firing, result mapping.Result, clocks mapping.Clocks, bad *mapping.BadRecordError) {
	q.finished = append(q.finished, entry{item: worker.Item{Offset: q.offsetOfWaiting(0)}, origin: origin{source: &timer.record, span: timer.span}, timer: timer})
	q.fillLast(result, clocks, bad)
}

func (q *queue) fillLast(result mapping.Result, clocks mapping.Clocks, bad *mapping.BadRecordError) {
	e := &q.finished[len(q.finished)-1]
	e.item.Outputs, e.item.Changes, e.item.Bad, e.clocks = result.Outputs, result.Changes, bad, clocks
	q.weigh(e)
}

// markLast gives the last finished entry its part in parking.
func (q *queue) markLast(step *parkingStep) {
	e := &q.finished[len(q.finished)-1]
	e.parking, step.keys = step, q.parked.keys
	if e.wasParked() {
		q.releases++
		e.weight, q.finishedWeight = e.weight+worker.Cost(&e.source[0]), q.finishedWeight+worker.Cost(&e.source[0])
	}
}

// weigh brings a finished entry's weight up to date.
func (q *queue) weigh(e *entry) {
	weight := weightOf(mapping.Result{Outputs: e.item.Outputs, Changes: e.item.Changes})
	if e.job != nil {
		weight += int64(e.job.visit.Size())
	}
	if e.timer != nil {
		weight += e.timer.weight()
	}
	weight = max(weight, e.cost)
	q.finishedWeight, e.weight = q.finishedWeight+weight-e.weight, weight
}

func weightOf(result mapping.Result) (weight int64) {
	for i := range result.Outputs {
		weight += worker.Cost(&result.Outputs[i])
	}
	for _, change := range result.Changes {
		weight += int64(len(change.Name) + len(change.Value) + worker.RecordOverhead)
	}
	return weight
}

// undoFrom forgets what came of the entries from the nth on. An app's replies stay with their jobs.
func (q *queue) undoFrom(n int) {
	for _, e := range slices.Backward(q.finished[n:]) {
		if e.parking != nil {
			q.parked.undo(e.parking)
		}
	}
	var again []waitingRecord
	for _, e := range q.finished[n:] {
		q.finishedWeight -= e.weight
		if !e.isRead() {
			e.span.Abandon()
		}
		if e.wasParked() {
			q.releases--
		} else if e.timer == nil {
			again = append(again, waitingRecord{e.item.Offset, e.origin})
		}
	}
	if again != nil {
		q.array = slices.Concat(again, q.waiting)
		q.waiting = q.array[:len(q.array):len(q.array)]
	}
	q.finished = slices.Delete(q.finished, n, len(q.finished))
	q.revision++
	q.overlay.clear()
	for i := range q.finished {
		q.overlay.add(q.finished[i].item.Changes)
	}
}

// offsetAfter returns the offset to commit with the first n entries. It passes markers, so that lag reaches zero.
func (q *queue) offsetAfter(n int) int64 {
	if n < len(q.finished) {
		return q.finished[n].item.Offset
	}
	return q.offsetOfWaiting(0)
}

// offsetOfWaiting returns that of the nth waiting record or, without one, the lowest that it may have.
func (q *queue) offsetOfWaiting(n int) int64 {
	if n < len(q.waiting) {
		return q.waiting[n].offset
	}
	return q.end
}

// oldest is [worker.Progress.Oldest].
func (q *queue) oldest() time.Time {
	switch {
	case len(q.finished) > 0 && q.finished[0].isRead():
		return q.finished[0].source[0].Timestamp
	case len(q.waiting) > 0:
		return q.waiting[0].source[0].Timestamp
	}
	return time.Time{}
}

// clocksAfter returns the partition's clocks after the first n entries.
func (q *queue) clocksAfter(n int) mapping.Clocks {
	if n == 0 {
		return q.overlay.state.Committed().Clocks()
	}
	return q.finished[n-1].clocks
}
