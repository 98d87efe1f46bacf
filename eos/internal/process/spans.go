package process

import (
	"math/rand/v2"
	"slices"

	"github.com/eosrelay/relay/eos/internal/status"
	"github.com/eosrelay/relay/eos/internal/tracing"
	"github.com/eosrelay/relay/mapping"
)

// A record's span begins when the processor gets the record, and lasts for as long as its entry does, however often it is
// mapped or written. That of a timer or a release begins with each attempt. Tracing changes only the headers of a batch's
// outputs, and never a record, from which idempotency keys, state and dead letters are made.

// startSpans is for records that have just been added.
func (p *Processor) startSpans(records []waitingRecord) {
	draws := rand.NewPCG(rand.Uint64(), rand.Uint64())
	for i := range records {
		if span := p.config.Tracer.StartWith(&records[i].source[0], draws.Uint64()); span != nil {
			records[i].span = span
		}
	}
}

// stampOutputs does no harm to an entry that has been in a batch before.
func (e *entry) stampOutputs() {
	if e.item.Bad == nil && (e.span != nil || !e.knownHeaderless) {
		e.item.Outputs = tracing.Stamp(e.span, &e.source[0], e.item.Outputs)
	}
}

// traceCalls gives the calls for some jobs their trace context.
func (c *calls) traceCalls(jobs []*job, calls []mapping.Call) (request tracing.Request) {
	if c.traced {
		for i, j := range jobs {
			request = request.With(calls, i, j.span, j.record)
		}
	}
	return request
}

// endSpans is for the entries of a batch that is committed.
func (p *Processor) endSpans(entries []entry) {
	skipsAll := p.config.OnError == SkipBatch && slices.ContainsFunc(entries, func(e entry) bool { return e.item.Bad != nil })
	for i := range entries {
		e := &entries[i]
		if e.span == nil || e.parking != nil && e.parking.kind == tidies {
			continue
		}
		ending := tracing.Ending{Outcome: p.outcomeOf(e), Redriven: p.config.Author.Redriving, Released: e.wasParked()}
		switch {
		case e.item.Bad != nil:
			ending.Stage = e.item.Bad.Stage
		case ending.Outcome == tracing.Parked && e.parking.failure != nil:
			ending.Stage = e.parking.failure.Stage
		}
		if skipsAll {
			ending.Outcome = tracing.Skipped
		}
		e.span.End(ending)
	}
}

func (p *Processor) outcomeOf(e *entry) tracing.Outcome {
	switch {
	case e.item.Bad != nil && p.policyOf(e, e.item.Bad) == Skip:
		return tracing.Skipped
	case e.item.Bad != nil:
		return tracing.DeadLettered
	case e.parking != nil && e.parking.kind == parks:
		return tracing.Parked
	}
	var counts status.RecordCounts
	switch p.count(e, &counts); {
	case counts.Outputs > 0:
		return tracing.Written
	case counts.Duplicate > 0:
		return tracing.Duplicate
	case counts.Handled > 0:
		return tracing.Handled
	}
	return tracing.Filtered
}

// abandonSpans is for the entries below an offset, which are about to be dropped without a commit that is known to be ours.
func (p *Processor) abandonSpans(below int64) {
	if p.config.Tracer == nil {
		return
	}
	for i := range p.queue.finished {
		if e := &p.queue.finished[i]; e.item.Offset < below {
			e.span.Abandon()
		}
	}
	for _, r := range p.queue.waiting {
		if r.offset < below {
			r.span.Abandon()
		}
	}
}

// abandonCalled ends the spans of the timers and releases that are with the app, for a processor that closes.
func (s *scheduler) abandonCalled() {
	for _, j := range s.timers.opened {
		j.span.Abandon()
	}
	if k := s.processor.parker; k != nil {
		for j := range k.calls.underWay {
			j.span.Abandon()
		}
	}
}
