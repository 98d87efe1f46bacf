// Package commit writes a partition's outputs and its offset. Each guarantee is one implementation of [Writer].
// It talks to Kafka through small interfaces, so its decisions can be tested without a broker.
package commit

import (
	"context"
	"errors"

	"github.com/eosrelay/relay/mapping"
)

// ByKey as an output's partition leaves the choice to the hash of its key.
const ByKey = -1

// Output is a record on its way to one partition.
type Output struct {
	Record    *mapping.Record
	Partition int32
}

// Place chooses r's partition in a topic that has so many, and reports whether r's pin, if any, is one of them.
func Place(r *mapping.Record, partitions int32) (out Output, fits bool) {
	switch {
	case r.Partition != nil:
		return Output{Record: r, Partition: *r.Partition}, 0 <= *r.Partition && *r.Partition < partitions
	case r.Key == nil:
		// G3: one source partition's keyless outputs stay together, and so in order.
		return Output{Record: r, Partition: max(r.Source.Partition, 0) % partitions}, true
	}
	return Output{Record: r, Partition: ByKey}, true
}

// Batch is everything that comes of a run of source records.
type Batch struct {
	Outputs []Output
	// NextOffset is the first source offset that the batch does not cover.
	NextOffset int64
	// Metadata is committed with the offset, where there is a transaction.
	Metadata string
}

// Options says how a writer packs outputs. Kafka judges whole record batches, so this decides what it refuses.
type Options struct {
	// MaxBatchBytes bounds a record batch that has more than one output.
	MaxBatchBytes int
	// Alone sends each output in a record batch of its own, so that a refusal names the guilty one.
	Alone bool
}

// Outcome says what became of a batch, and so what to do next.
type Outcome int

// The outcomes. After any but Committed and Aborted, the writer must be replaced and the place found again.
const (
	// Unknown means that the batch may or may not be committed.
	Unknown Outcome = iota
	// Committed means that the batch need not be written again.
	Committed
	// Aborted means that none of the batch is committed.
	Aborted
)

// Result is the answer to a write.
type Result struct {
	Outcome Outcome
	// Spent says that the writer must be replaced, whatever the outcome.
	Spent bool
	// Err is the cause, unless the outcome is Committed.
	Err error
}

// Writer writes the batches of one source partition, in order. Making one fences the partition's earlier writers,
// where the guarantee has fencing.
type Writer interface {
	// Write commits nothing once ctx, which stands for owning the partition, has ended.
	Write(ctx context.Context, batch Batch) Result
	// Failures reports a batch that failed after Write had returned. It is nil if that cannot happen.
	Failures() <-chan error
	// Close finishes what is in flight for as long as ctx lasts, and releases the writer.
	Close(ctx context.Context)
}

// The kinds of failure that call for something other than starting over. Clients wrap their errors in these.
var (
	// ErrRebalanced says that the group moved on before the offset arrived.
	ErrRebalanced = errors.New("the group rebalanced")
	// ErrRefused says that the broker will never take some record batch as it is.
	ErrRefused = errors.New("the broker refused it")
	// ErrTooLarge is the ErrRefused that a smaller batch may avoid.
	ErrTooLarge = errors.New("too large")
	// ErrTimedOut says that a smaller transaction may do better.
	ErrTimedOut = errors.New("timed out")
	// ErrAlreadyFailed says that the transaction failed earlier, and that its next step will give the cause.
	ErrAlreadyFailed = errors.New("the transaction has already failed")
	// ErrNotOwner says that the partition is no longer this instance's.
	ErrNotOwner = errors.New("the partition is no longer assigned here")
)

// GuiltyError says that one output was refused on its own, so that no other can be to blame.
type GuiltyError struct {
	// Index is the output's place in its batch.
	Index int
	Err   error
}

func (e *GuiltyError) Error() string { return e.Err.Error() }

func (e *GuiltyError) Unwrap() error { return e.Err }

// Step is a point in a write that an observer is told of.
type Step int

// The steps. Not every guarantee has all of them, or in this order.
const (
	// StepProducing: half of the outputs are with the client.
	StepProducing Step = iota
	// StepProduced: all outputs are with the client. Without a transaction, they are acknowledged too.
	StepProduced
	// StepOffsetSent: the offset is in the transaction.
	StepOffsetSent
	// StepCommitted: the offset is committed.
	StepCommitted
)

// Observer is told of each step of the batch that ends before nextOffset.
type Observer func(step Step, nextOffset int64)

// Sender takes outputs.
type Sender interface {
	// Send queues an output, and reports its fate to receipt unless that is nil. An error means that it was not
	// queued; one that is ErrRefused concerns this output alone.
	Send(ctx context.Context, out Output, receipt *Receipt) error
	// Close releases the sender without waiting for it.
	Close()
}

// sendAll queues a batch's outputs in order, and stops at the first that fails: going on would lose it.
func sendAll(ctx context.Context, to Sender, batch Batch, acks *acks, observe Observer) error {
	for i, out := range batch.Outputs {
		if i == len(batch.Outputs)/2 {
			observe(StepProducing, batch.NextOffset)
		}
		receipt := acks.expect(i)
		if err := to.Send(ctx, out, receipt); err != nil {
			if receipt != nil {
				receipt.Report(nil)
			}
			if errors.Is(err, ErrRefused) {
				return &GuiltyError{Index: i, Err: err}
			}
			return err
		}
	}
	return nil
}
