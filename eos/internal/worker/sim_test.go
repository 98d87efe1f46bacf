package worker

import (
	"flag"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eosrelay/relay/eos/internal/state"
	"github.com/eosrelay/relay/mapping"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first fault schedule")
	schedules = flag.Uint64("schedules", 2000, "how many fault schedules to run")
)

// TestEveryFaultScheduleIsExact runs real workers and the real transactional writer against a simulated Kafka, on a
// simulated clock. Owners come and go, freeze, crash and wake as zombies, while requests are lost, late and repeated.
func TestEveryFaultScheduleIsExact(t *testing.T) {
	fired := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		synctest.Test(t, func(t *testing.T) {
			s := newSimulation(seed, fired)
			s.run()
			require.Empty(t, s.violations, "seed %d", seed)
			require.Equal(t, s.log.expected(), describeOutputs(s.outputs), "seed %d", seed)
			require.Equal(t, s.log.end, s.committed.Offset, "seed %d: the committed offset", seed)
			require.Zero(t, s.budget.held.Load(), "seed %d: bytes still held", seed)
		})
	}
	if *schedules >= 100 {
		for _, fault := range []string{
			"freeze", "request lost", "answer lost", "end resent", "end delayed past the timeout", "output not queued",
			"refusal", "fenced", "old generation", "mapper outage", "topic unavailable", "cut", "revoke", "zombie", "crash",
			"copy fails", "copy loses writes", "compaction", "app outage",
		} {
			assert.Positive(t, fired[fault], "times that %q happened", fault)
		}
	}
}

type simulation struct {
	*simKafka
	log     simLog
	budget  *Budget
	running sync.WaitGroup
	copies  []*simCopy // Left on disk by earlier owners.
	withApp bool
	keys    map[int64]string // The idempotency key of each offset.
}

func newSimulation(seed uint64, fired map[string]int) *simulation {
	random := rand.New(rand.NewPCG(seed, 0))
	return &simulation{
		simKafka: &simKafka{random: random, faulty: true, fired: fired, open: map[int]*simTransaction{}, committed: state.Place{Offset: -1}},
		log:      newSimLog(random), budget: NewBudget(1 << 20), withApp: seed%2 == 1, keys: map[int64]string{},
	}
}

func (s *simulation) intN(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func (s *simulation) sleepUpTo(d time.Duration) { time.Sleep(time.Duration(s.intN(int(d)))) }

func (s *simulation) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// owner is a worker with its poller.
type owner struct {
	*simInstance
	worker *Worker
	done   chan struct{}
}

// run hands the partition on a few times, then ends the faults and gives the last owner ample time.
func (s *simulation) run() {
	o := s.assign()
	for range 1 + s.intN(8) {
		s.sleepUpTo(600 * time.Millisecond)
		o = s.rebalance(o)
	}
	s.sleepUpTo(2 * time.Second)
	s.locked(func() { s.faulty = false })
	for range 120 {
		time.Sleep(time.Second)
		caughtUp := false
		if s.locked(func() { caughtUp = s.committed.Offset == s.log.end }); caughtUp {
			break
		}
	}
	s.withdraw(o)
	s.running.Wait()
	s.late.Wait()
}

// rebalance returns the partition's next owner.
func (s *simulation) rebalance(o *owner) *owner {
	switch s.intN(5) {
	case 0: // The partition stays, and its owner learns the new generation a little later.
		s.locked(func() { s.generation++ })
		s.sleepUpTo(100 * time.Millisecond)
		s.locked(func() { o.knownGeneration = s.generation })
		return o
	case 1: // The old owner stays in the group.
		o.worker.Finish()
		select {
		case <-o.done:
		case <-time.After(time.Duration(s.intN(int(3 * time.Second)))):
		}
		s.withdraw(o)
		s.locked(func() { s.fired["revoke"]++; o.knownGeneration = s.generation + 1 })
	case 2:
		s.locked(func() { s.fired["crash"]++; o.crashed = true })
		s.withdraw(o)
	default: // The old owner works on until it notices.
		s.locked(func() {
			if s.fired["zombie"]++; s.random.IntN(2) == 0 {
				o.knownGeneration = noGeneration
			}
		})
		s.running.Go(func() {
			s.sleepUpTo(2 * time.Second)
			s.withdraw(o)
		})
	}
	return s.assign()
}

func (s *simulation) withdraw(o *owner) {
	s.locked(func() {
		o.worker.Withdraw()
		o.withdrawn = true
	})
}

func (s *simulation) assign() *owner {
	o := &owner{simInstance: &simInstance{simKafka: s.simKafka, log: s.log}, done: make(chan struct{})}
	var start int64
	s.locked(func() {
		s.generation++
		o.knownGeneration = s.generation
		start = max(s.committed.Offset, 0)
		if s.fault("wrong guess", 4) {
			start = s.random.Int64N(s.log.end + 1)
		}
	})
	quiet := slog.New(slog.DiscardHandler)
	step := &mapping.Step{Mapper: simMapper{s.simKafka, s.log.stateful}, Target: simTarget}
	store := s.addState(step, o.simInstance, quiet)
	o.worker = New(&Shared{
		Step: step, Caller: s.addApp(step), DeadLetterTopic: simDeadLetters,
		CommitInterval: 30 * time.Millisecond, CommitMaxRecords: s.intN(12),
		Topics: simTopics{s.simKafka, s.intN(2) == 0}, Budget: s.budget, Pacer: NewPacer(200),
		Journal: NewJournal(quiet, func() bool { return false }),
	}, o.simInstance, store, start, quiet)
	o.worker.health.jitter = func(d time.Duration) time.Duration { return d/2 + time.Duration(s.intN(int(d/2))) }
	inbox := o.worker.Inbox()
	s.running.Go(func() {
		defer close(o.done)
		o.worker.Run()
	})
	s.running.Go(func() { s.poll(inbox, start, o.done) })
	return o
}

// poll delivers the log in stretches of any length, as the poller does.
func (s *simulation) poll(inbox *Inbox, position int64, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(time.Duration(s.intN(int(80 * time.Millisecond)))):
		}
		if offset, rewind := inbox.TakeRewind(); rewind {
			position = offset
		}
		cut := false
		if s.locked(func() { cut = s.fault("cut", 40) }); cut {
			inbox.Cut()
		}
		if position == s.log.end {
			continue
		}
		d := Delivery{End: min(position+1+int64(s.intN(10)), s.log.end), CaughtUp: s.intN(2) == 0}
		for _, r := range s.log.records {
			if position <= r.Source.Offset && r.Source.Offset < d.End {
				d.Records = append(d.Records, r)
			}
		}
		inbox.Put(d)
		position = d.End
	}
}
