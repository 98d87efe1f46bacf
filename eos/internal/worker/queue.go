package worker

import (
	"cmp"
	"slices"

	"github.com/eosrelay/relay/mapping"
)

// entry is a source record and what has come of it.
type entry struct {
	record  *mapping.Record
	outputs []mapping.Record
	bad     *mapping.BadRecordError
	// undeliverable is why the broker refused the record's dead letter.
	undeliverable error
	// announced says that skipping the record has been logged.
	announced bool
}

func (e *entry) offset() int64 { return e.record.Source.Offset }

// weight is the memory that writing the entry takes.
func (e *entry) weight() int64 {
	var outputs int64
	for i := range e.outputs {
		outputs += cost(&e.outputs[i])
	}
	return max(outputs, cost(e.record))
}

// queue holds the records that are read and not yet committed.
type queue struct {
	inbox *Inbox

	// entries has every record from offset start up to end, in order. If end < start, the poller is still on its
	// way to start, and what it brings from below is dropped.
	entries    []entry
	start, end int64
	// mapped is how many entries, from the first, have their outputs, and mappedWeight is their weight.
	mapped       int
	mappedWeight int64

	caughtUp bool // The last delivery reached the end of the log.
	isCut    bool // No delivery follows until a rewind.
}

// refill takes in what the poller has delivered.
func (q *queue) refill() {
	var deliveries []Delivery
	deliveries, q.isCut = q.inbox.take()
	for _, d := range deliveries {
		for i := range d.Records {
			q.entries = append(q.entries, entry{record: &d.Records[i]})
		}
		q.end, q.caughtUp = d.End, d.CaughtUp
	}
	q.advance(q.start)
}

// advance releases the records below offset, which are committed.
func (q *queue) advance(offset int64) {
	q.start = offset
	n, _ := slices.BinarySearchFunc(q.entries, offset, func(e entry, offset int64) int {
		return cmp.Compare(e.offset(), offset)
	})
	if n == 0 {
		return
	}
	var bytes int64
	for i := range n {
		e := &q.entries[i]
		bytes += cost(e.record)
		if i < q.mapped {
			q.mappedWeight -= e.weight()
		}
		*e.record, *e = mapping.Record{}, entry{}
	}
	q.entries, q.mapped = q.entries[n:], max(q.mapped-n, 0)
	q.inbox.release(bytes)
}

// rewind drops everything, and has the poller read again from offset.
func (q *queue) rewind(offset int64) {
	*q = queue{inbox: q.inbox, start: offset, end: offset}
	q.inbox.reset(rewinding, offset)
}

// close drops everything for good.
func (q *queue) close() {
	*q = queue{inbox: q.inbox}
	q.inbox.reset(closed, 0)
}

// finishNext records what came of the first entry that was not mapped.
func (q *queue) finishNext(outputs []mapping.Record, bad *mapping.BadRecordError) {
	e := &q.entries[q.mapped]
	e.outputs, e.bad = outputs, bad
	q.mapped++
	q.mappedWeight += e.weight()
}

// condemn turns a mapped entry into a bad record.
func (q *queue) condemn(i int, bad *mapping.BadRecordError) {
	e := &q.entries[i]
	q.mappedWeight -= e.weight()
	e.outputs, e.bad = nil, bad
	q.mappedWeight += e.weight()
}

// offsetAfter returns the offset to commit with the first n entries. It passes markers, so that lag reaches zero.
func (q *queue) offsetAfter(n int) int64 {
	if n < len(q.entries) {
		return q.entries[n].offset()
	}
	return max(q.end, q.start)
}

// canCommit reports whether a commit now would move the offset.
func (q *queue) canCommit() bool { return q.mapped > 0 || len(q.entries) == 0 && q.end > q.start }
