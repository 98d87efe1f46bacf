package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/eosrelay/relay/eos/internal/commit"
	"github.com/eosrelay/relay/eos/internal/state"
	"github.com/eosrelay/relay/mapping"
)

// simBatchLimit is the largest record batch that the simulated target takes.
const simBatchLimit = 100

// noGeneration is what a client that has lost its group may present. Kafka accepts it.
const noGeneration = -1

var (
	errSimFenced = errors.New("fenced")
	errSimFault  = errors.New("a fault")
	errSimLarge  = fmt.Errorf("%w: %w", commit.ErrRefused, commit.ErrTooLarge)
)

// simKafka is one source partition's transactional id and group, and the topics that it writes.
type simKafka struct {
	mu     sync.Mutex
	random *rand.Rand
	faulty bool
	fired  map[string]int // How often each fault happened.

	generation int
	epoch      int
	open       map[int]*simTransaction // By the epoch of its producer. Epoch 0 never fenced, and is never fenced.
	committed  state.Place
	changelog  []simChange // Its last offset is a marker.
	outputs    []mapping.Record
	violations []string

	late sync.WaitGroup // Requests on their way.
}

type simTransaction struct {
	outputs []mapping.Record
	place   state.Place
}

// fault decides whether the named fault happens now. The caller holds the lock.
func (k *simKafka) fault(name string, oneIn int) bool {
	happens := k.faulty && k.random.IntN(oneIn) == 0
	if happens {
		k.fired[name]++
	}
	return happens
}

// delay is mostly a network's, and now and then a frozen process's.
func (k *simKafka) delay() time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.fault("freeze", 40) {
		return time.Duration(k.random.Int64N(int64(6 * time.Second)))
	}
	return time.Duration(k.random.Int64N(int64(20 * time.Millisecond)))
}

// end commits or aborts whatever transaction an epoch has open, as EndTxn does without KIP-890.
func (k *simKafka) end(epoch int, commits bool) error {
	if epoch != 0 && epoch != k.epoch {
		return errSimFenced
	}
	if txn := k.open[epoch]; txn != nil && commits {
		k.store(txn.outputs)
		if txn.place.Offset >= 0 {
			k.committed = txn.place
		}
	}
	delete(k.open, epoch)
	return nil
}

// endLate delivers a copy of EndTxn after a while.
func (k *simKafka) endLate(epoch int, commits bool) {
	wait := time.Duration(k.random.Int64N(int64(200 * time.Millisecond)))
	k.late.Go(func() {
		time.Sleep(wait)
		k.mu.Lock()
		defer k.mu.Unlock()
		_ = k.end(epoch, commits) // Nobody waits for the answer.
	})
}

// simInstance is one assignment of the partition to a process. It implements Partition.
type simInstance struct {
	*simKafka
	log simLog
	// Guarded by the mutex.
	crashed, withdrawn bool
	knownGeneration    int
}

// request runs act at the broker, with a delay on each way.
func (in *simInstance) request(act func() error) error {
	time.Sleep(in.delay())
	defer func() { time.Sleep(in.delay()) }()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.crashed || in.fault("request lost", 25) {
		return errSimFault
	}
	return act()
}

func (in *simInstance) Open(ctx context.Context, options commit.Options) (commit.Writer, error) {
	producer := &simProducer{simInstance: in, options: options}
	return commit.ExactlyOnce(ctx, producer, in.membership, options, func(commit.Step, int64) {})
}

type simMembership struct {
	generation    int
	afterWithdraw bool
}

func (in *simInstance) membership() (m simMembership, err error) {
	time.Sleep(in.delay())
	in.mu.Lock()
	defer in.mu.Unlock()
	return simMembership{in.knownGeneration, in.withdrawn}, nil
}

func (in *simInstance) Committed(context.Context) (place state.Place, err error) {
	err = in.request(func() error {
		if txn := in.open[in.epoch]; in.epoch != 0 && txn != nil && txn.place.Offset >= 0 && in.fault("unstable offset", 2) {
			return errSimFault
		}
		place = in.committed
		return nil
	})
	return place, err
}

func (in *simInstance) Range(context.Context) (low, high int64, err error) {
	return 0, in.log.end, in.request(func() error { return nil })
}

func (*simInstance) Mapped(int64) {}

func (in *simInstance) Stopped(cause error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.violations = append(in.violations, fmt.Sprint("the partition stopped: ", cause))
}

func (*simInstance) Index() int32 { return 0 }

// simProducer implements commit.Producer.
type simProducer struct {
	*simInstance
	options commit.Options

	ownEpoch  int
	resent    bool
	failure   error // Why the open transaction cannot commit.
	batchSize int   // Of the record batch being filled.
}

func (p *simProducer) Fence(context.Context) error {
	return p.request(func() error {
		delete(p.open, p.epoch)
		p.epoch++
		p.ownEpoch = p.epoch
		return nil
	})
}

func (p *simProducer) Begin() error {
	p.resent, p.failure, p.batchSize = false, nil, 0
	return nil
}

// transaction returns the producer's open transaction, or an error if it has been fenced.
func (p *simProducer) transaction() (*simTransaction, error) {
	if p.ownEpoch != 0 && p.ownEpoch != p.epoch {
		p.fired["fenced"]++
		return nil, errSimFenced
	}
	if p.open[p.ownEpoch] == nil {
		p.open[p.ownEpoch] = &simTransaction{place: state.Place{Offset: -1}}
	}
	return p.open[p.ownEpoch], nil
}

func (p *simProducer) Send(_ context.Context, out commit.Output, receipt *commit.Receipt) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.crashed || p.fault("output not queued", 150) {
		return errSimFault
	}
	if p.failure != nil && p.random.IntN(2) == 0 {
		return commit.ErrAlreadyFailed
	}
	size := len(out.Record.Value)
	if p.options.Alone || p.batchSize+size > p.options.MaxBatchBytes {
		p.batchSize = 0
	}
	txn, err := p.transaction()
	if p.batchSize += size; err == nil && p.batchSize > simBatchLimit && out.Record.Topic == simTarget {
		p.fired["refusal"]++
		err = errSimLarge
	}
	if err == nil {
		txn.outputs = append(txn.outputs, *out.Record)
	} else if p.failure == nil {
		p.failure = err
	}
	if receipt != nil {
		receipt.Report(err)
	}
	return nil
}

func (p *simProducer) SendOffset(nextOffset int64, metadata string, m simMembership) error {
	return p.request(func() error {
		txn, err := p.transaction()
		switch {
		case err != nil:
			return err
		case p.failure != nil:
			return p.failure
		case m.generation != p.generation && m.generation != noGeneration:
			p.fired["old generation"]++
			return commit.ErrRebalanced
		case m.afterWithdraw:
			p.violations = append(p.violations, "G4: an offset was sent for a partition that had been given up")
		}
		txn.place = state.Place{Offset: nextOffset, Metadata: metadata}
		return nil
	})
}

func (p *simProducer) Commit() error { return p.endTransaction(true) }

func (p *simProducer) Abort() error { return p.endTransaction(false) }

func (p *simProducer) endTransaction(commits bool) error {
	return p.request(func() error {
		switch {
		case commits && p.failure != nil:
			return p.failure
		case p.fault("end delayed past the timeout", 15):
			p.endLate(p.ownEpoch, commits)
			return commit.ErrTimedOut
		case p.fault("end resent", 10):
			p.endLate(p.ownEpoch, commits)
			p.resent = true
		}
		err := p.end(p.ownEpoch, commits)
		if p.fault("answer lost", 15) {
			return commit.ErrTimedOut
		}
		return err
	})
}

func (p *simProducer) Undisturbed() bool { return !p.resent }

func (*simProducer) Close() {}

// simTopics implements Topics.
type simTopics struct {
	*simKafka
	tellsLimit bool
}

func (t simTopics) Describe(_ context.Context, name string, _ time.Time) (Topic, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.fault("topic unavailable", 40):
		return Topic{}, errSimFault
	case name == simNowhere:
		return Topic{}, ErrNoSuchTopic
	case name == simTarget && t.tellsLimit:
		return Topic{Partitions: 1, MaxBatchBytes: simBatchLimit}, nil
	}
	return Topic{Partitions: 1}, nil
}

func (simTopics) Forget() {}
