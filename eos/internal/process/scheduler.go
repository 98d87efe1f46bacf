package process

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/eosrelay/relay/eos/internal/caller"
	"github.com/eosrelay/relay/eos/internal/state"
	"github.com/eosrelay/relay/mapping"
)

const (
	// minWindow is how many records may be under way from the first unfinished one on. More calls at once raise it.
	minWindow = 1000
	// minKeyQueue is how many records of one key may always wait for their turn.
	minKeyQueue = 4
	// maxCallBytes ends a call's batch.
	maxCallBytes = 1 << 20
	// timeSlice bounds the time for which the scheduler keeps its worker from committing.
	timeSlice = 50 * time.Millisecond
)

// scheduler takes a partition's records and timers through the app, several at once, and finishes them in the queue in
// their order. It runs on the worker's goroutine; only the calls themselves do not.
type scheduler struct {
	processor *Processor
	queue     *queue
	caller    *caller.Caller
	calls     *calls
	health    *caller.Health

	// jobs are those of so many waiting records, and of the timers among them, as of that revision of the queue.
	jobs     []*job
	records  int
	revision int
	timers   timerJobs
	order    keyOrder
	// failing has the jobs whose last call has failed. Those that may be parked wait for their next one in resting.
	failing           map[*job]bool
	resting           []*job
	wokenAt, warnedAt time.Time
	// ahead is the weight of the jobs that are done, and wait for an earlier one.
	ahead int64
	// last is the rank of a bad record at which the partition is going to stop. No later one may be acted on.
	last rank
	// draining is nil until the partition is given up, and ends when its time is up.
	draining    context.Context
	endDraining context.CancelFunc
}

func newScheduler(owning context.Context, p *Processor) *scheduler {
	s := &scheduler{processor: p, queue: &p.queue, caller: p.config.Caller, calls: newCalls(owning, p.config, p.signalReady)}
	s.health = s.caller.NewHealth()
	s.timers.opened = map[[2]string]*job{}
	s.restart()
	return s
}

func (s *scheduler) restart() {
	s.jobs, s.revision, s.order = nil, s.queue.revision, keyOrder{queues: map[string]*keyQueue{}}
	s.records, s.timers.from, s.ahead, s.last = 0, "", 0, rank{offset: math.MaxInt64}
	s.failing, s.resting = map[*job]bool{}, nil
	s.health.SetUnstuck(nil, "")
}

func (s *scheduler) close() {
	s.calls.close()
	s.abandonCalled()
	s.health.SetUnstuck(nil, "")
}

// stale reports whether the queue has dropped or undone records since the jobs were scheduled.
func (s *scheduler) stale() bool { return s.revision != s.queue.revision }

// advance does what can be done without waiting, and begins nothing once ctx has ended. An error is an outage.
func (s *scheduler) advance(ctx context.Context, maxItems int) (err error) {
	s.takeEnded(ctx)
	if s.stale() {
		if s.callsAreUnderWay() { // G3: a record may be called anew only when no earlier call for its key is under way.
			return nil
		}
		s.restart()
	}
	if ctx.Err() == nil {
		s.wakeResting()
	}
	for until, moved := time.Now().Add(timeSlice), true; moved && err == nil; {
		if time.Now().After(until) {
			s.processor.signalReady()
			break
		}
		var released bool
		if k := s.processor.parker; k.inUse() && s.draining == nil {
			released, err = k.calls.start(ctx, maxItems, time.Now().Add(timeSlice/4))
		}
		finished, finishErr := s.finishInOrder(maxItems)
		scheduleErr := s.schedule(ctx) // The records before one that meets an outage go on.
		done, dispatchErr := s.dispatch(ctx, until)
		moved, err = released || finished || done, cmp.Or(finishErr, dispatchErr, scheduleErr, err)
	}
	if len(s.jobs) > 0 {
		s.calls.account.WaitsFor(s.jobs[0].offset)
	}
	return err
}

// takeEnded deals with the calls that have, and lets later ones wait for their turn for as long as ctx lasts.
func (s *scheduler) takeEnded(ctx context.Context) {
	k := s.processor.parker
	if s.calls.mayWait != ctx || s.stale() {
		s.calls.waitWithin(ctx)
		if k != nil {
			k.calls.calls.waitWithin(ctx)
		}
	}
	for _, c := range s.calls.takeEnded() {
		s.takeReplies(c)
	}
	if k != nil {
		k.calls.takeReplies(s.stale())
	}
}

func (s *scheduler) callsAreUnderWay() bool {
	return s.calls.underWay > 0 || s.processor.parker != nil && s.processor.parker.calls.areUnderWay()
}

// drain finishes every record up to the last one that the app was called for, so that the next owner has no call to
// repeat. It returns early when a batch is full.
func (s *scheduler) drain(ctx context.Context, maxItems int) {
	if s.draining == nil {
		s.draining, s.endDraining = context.WithTimeout(ctx, s.caller.DrainTimeout)
	}
	for {
		if s.advance(s.draining, maxItems) != nil {
			s.endDraining() // What is finished can still commit.
		}
		var restIsOver <-chan time.Time
		if len(s.resting) > 0 && !s.health.Down() {
			restIsOver = time.After(lookAgain)
		}
		if !s.callsAreUnderWay() && restIsOver == nil || s.draining.Err() != nil || s.processor.batchIsFull(maxItems) {
			return
		}
		select {
		case <-s.processor.ready:
		case <-restIsOver:
		case <-s.draining.Done():
		}
	}
}

// finishInOrder hands the queue the first jobs that are done. Only those can commit, with only their own changes (G2).
func (s *scheduler) finishInOrder(maxItems int) (moved bool, err error) {
	for ; len(s.jobs) > 0 && !s.processor.batchIsFull(maxItems); moved = true {
		j := s.jobs[0]
		switch done := &j.scheduled; {
		case !done.done:
			if parked, err := s.parkFirst(j); !parked {
				return moved, err
			}
		case !j.isTimer():
			s.queue.finishRecord(done.result, done.clocks, done.bad)
		case j.firing != nil:
			s.queue.finishTimer(j.firing, done.result, done.clocks, done.bad)
		}
		if j.scheduled.done {
			s.ahead -= j.weight()
		}
		if !j.isTimer() {
			s.records--
		}
		s.jobs[0], s.jobs = nil, s.jobs[1:]
	}
	return moved, nil
}

// schedule puts further records and timers into the queues of their keys.
func (s *scheduler) schedule(ctx context.Context) error {
	p, atOnce := s.processor, s.caller.Concurrency*s.caller.Batch
	// A partition that is taken away must finish every record before the last one called, or the next owner repeats
	// calls. So no more records wait for others than can be worked off well within the time for that: neither for one
	// key, nor with this partition's share of the calls.
	rounds := int(s.caller.DrainTimeout / 3 / s.caller.TypicalCall())
	longestQueue, mostBlocked := max(minKeyQueue, rounds), max(minKeyQueue, rounds*atOnce/int(p.config.Budget.Sharers()))
	// While the first job waits to be parked, the other keys go on as far as the memory allows.
	looksAhead := len(s.jobs) > 0 && s.jobs[0].failure.outage != nil && s.parksCalls()
	for (len(s.jobs) < max(minWindow, 4*atOnce) || looksAhead && len(s.order.ready) < 4*atOnce) && ctx.Err() == nil {
		j, names, err := s.nextJob(ctx)
		if j == nil {
			return err
		}
		waiting := s.order.longest(names, s.waitsForParking)
		if waiting >= longestQueue || waiting > 0 && s.order.blocked >= mostBlocked {
			break
		}
		if !j.isTimer() {
			s.records++
		}
		s.jobs = append(s.jobs, j)
		s.order.add(j, names, waiting > 0)
		s.timers.pass(j, p)
	}
	return nil
}

// nextJob returns the one that comes after all that are scheduled, if there is any, and the names of its queues.
func (s *scheduler) nextJob(ctx context.Context) (*job, []string, error) {
	q, p, now := s.queue, s.processor, s.lastClocks()
	if j, names, err := s.nextTimerJob(now, now); j != nil || err != nil || s.records == len(q.waiting) {
		return j, names, err
	}
	e := &q.waiting[s.records]
	if e.job == nil {
		j := &job{rank: recordRank(e.offset), span: e.span}
		if err := s.open(ctx, j, &e.source[0]); err != nil {
			return nil, nil, err
		}
		e.job = j
	}
	then := p.advance(now, &e.source[0], e.job.visit.EventTime())
	if j, names, err := s.nextTimerJob(now, then); j != nil || err != nil {
		return j, names, err
	}
	e.job.scheduled = scheduled{clocks: then}
	return e.job, s.keysOf(e), nil
}

// open gives a job its record and its visit.
func (s *scheduler) open(ctx context.Context, j *job, r *mapping.Record) error {
	visit, err := s.processor.config.Step.Visit(ctx, *r)
	if err != nil {
		return s.processor.outage(r, j.offset, err)
	}
	j.record, j.visit, j.identity = r, visit, identityOf(r, visit, s.processor.partition.topicOf(r).ID)
	return nil
}

// lastClocks are those after the last job that is scheduled or finished.
func (s *scheduler) lastClocks() mapping.Clocks {
	if len(s.jobs) == 0 {
		return s.queue.clocksAfter(len(s.queue.finished))
	}
	return s.jobs[len(s.jobs)-1].scheduled.clocks
}

// keysOf returns the names of the queues in which a record keeps its order.
func (s *scheduler) keysOf(e *waitingRecord) []string {
	if s.caller.Serial {
		return []string{""}
	}
	seenName, stateName := e.job.visit.Names()
	return state.OrderNames(e.source[0].Key, seenName, stateName)
}

// dispatch maps the jobs that are ready, and starts their calls. It reports whether any was done without one.
func (s *scheduler) dispatch(ctx context.Context, until time.Time) (done bool, err error) {
	var (
		batch []*job
		bytes int
	)
	for err == nil && len(s.order.ready) > 0 && ctx.Err() == nil && s.mayRun(s.order.ready[0]) {
		j := s.order.ready[0]
		if s.setAside(j) {
			done = true
			continue
		}
		if err = s.begin(ctx, j); err != nil {
			break
		}
		s.order.takeReady()
		if j.visit == nil { // Its timer has been canceled or moved.
			done, j.scheduled.done = true, true
			s.order.remove(j)
		} else if r, number := j.visit.Next(); number == 0 {
			done, err = true, s.finishJob(j)
		} else {
			batch, bytes = append(batch, j), bytes+r.Size()+len(r.State)
		}
		if len(batch) == s.caller.Batch || bytes >= maxCallBytes {
			s.startCall(batch)
			batch, bytes = nil, 0
		}
		if done && time.Now().After(until) {
			break
		}
	}
	if batch != nil {
		s.startCall(batch)
	}
	return done, err
}

// begin runs the mapper for a job whose turn has come, unless it has done so.
func (s *scheduler) begin(ctx context.Context, j *job) error {
	if j.isTimer() && j.visit == nil {
		if err := s.openTimer(ctx, j); j.visit == nil {
			return err
		}
	}
	if !j.scheduled.begun {
		if err := j.visit.BeginAt(ctx, &s.queue.overlay, s.processor.shownClocks(j.scheduled.clocks)); err != nil {
			return s.processor.outage(j.record, j.offset, err)
		}
		j.scheduled.begun = true
	}
	return nil
}

func (s *scheduler) mayRun(j *job) bool {
	switch {
	case j.after(s.last):
		return false
	case s.draining != nil && (s.health.Down() || !s.calls.passed(j) && !s.processor.config.DrainAll):
		return false
	}
	// The first job always may, since the calls under way can be waiting for the memory that its commit frees. The calls
	// beyond the instance's concurrency wait their turn, and keep the app busy while the worker commits. The replies that
	// wait for an earlier record take memory too.
	return j == s.jobs[0] || s.calls.underWay < 2*s.caller.Concurrency && s.ahead < s.processor.ownBatchWeight() && len(s.resting) < maxResting
}

// finishJob lets the records behind a job run. After an outage the job is ready again, with its replies in hand.
func (s *scheduler) finishJob(j *job) error {
	result, err := j.visit.Finish(s.calls.calling)
	bad, _ := errors.AsType[*mapping.BadRecordError](err)
	if s.processor.parker.parksFor(bad) {
		j.scheduled.parkFor = bad
		return nil
	}
	if j.isTimer() {
		result, bad, err = s.processor.takeTimerResult(j.firing, j.visit, result, err)
	} else {
		bad, err = s.processor.takeResult(j.record, j.offset, result, err)
	}
	if err != nil {
		s.order.makeReady(j)
		return err
	}
	j.scheduled.result, j.scheduled.bad, j.scheduled.done = result, bad, true
	if bad != nil && s.processor.policyFor(bad) == Stop && s.last.after(j.rank) {
		s.last = j.rank
	}
	s.insertTimers(j)
	s.ahead += j.weight()
	s.order.remove(j)
	return nil
}
