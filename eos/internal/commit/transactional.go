package commit

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Producer is a transactional producer. M is its client's proof of group membership.
type Producer[M any] interface {
	Sender
	// Fence ends whatever earlier producers of this transactional id left open, and shuts them out.
	Fence(ctx context.Context) error
	Begin() error
	SendOffset(nextOffset int64, metadata string, membership M) error
	Commit() error
	Abort() error
	// Undisturbed reports whether no request can have been sent twice in the transaction that just ended.
	Undisturbed() bool
}

// reportWait bounds the wait for the answers to outputs whose transaction has already failed.
const reportWait = time.Second

// transactional gives exactly-once: a batch's outputs and its offset are one transaction (G2).
type transactional[M any] struct {
	producer   Producer[M]
	membership func() (M, error)
	options    Options
	observe    Observer
}

// ExactlyOnce fences the partition's earlier owners with producer, which it takes over. Membership returns the
// group's current generation.
func ExactlyOnce[M any](
	ctx context.Context, producer Producer[M], membership func() (M, error), options Options, observe Observer,
) (Writer, error) {
	if err := producer.Fence(ctx); err != nil {
		producer.Close()
		return nil, fmt.Errorf("fence the previous owner: %w", err)
	}
	return &transactional[M]{producer: producer, membership: membership, options: options, observe: observe}, nil
}

func (t *transactional[M]) Write(ctx context.Context, batch Batch) Result {
	if err := t.producer.Begin(); err != nil {
		return Result{Outcome: Unknown, Err: fmt.Errorf("begin: %w", err)}
	}
	var answers *acks
	if t.options.Alone {
		answers = newAcks()
	}
	if err := t.fill(ctx, batch, answers); err != nil {
		return t.abort(ctx, err, answers)
	}
	if err := t.producer.Commit(); err != nil {
		err = fmt.Errorf("commit: %w", err)
		if errors.Is(err, ErrRefused) {
			return t.abort(ctx, err, answers)
		}
		// G1: the broker may have committed although we never heard so. Only fencing and asking can tell.
		return Result{Outcome: Unknown, Err: err}
	}
	t.observe(StepCommitted, batch.NextOffset)
	return Result{Outcome: Committed, Spent: !t.reusable()}
}

// fill puts the outputs and the offset into the open transaction.
func (t *transactional[M]) fill(ctx context.Context, batch Batch, answers *acks) error {
	sendErr := sendAll(ctx, t.producer, batch, answers, t.observe)
	if sendErr != nil && !errors.Is(sendErr, ErrAlreadyFailed) {
		return sendErr
	}
	if sendErr == nil {
		t.observe(StepProduced, batch.NextOffset)
	}

	membership, err := t.membership()
	if err != nil {
		return err
	}
	// G4: the broker checks membership, not ownership. Checked any earlier, a revoke could come in between, and we
	// would commit another instance's partition under the new generation.
	if ctx.Err() != nil {
		return ErrNotOwner
	}
	if err := t.producer.SendOffset(batch.NextOffset, batch.Metadata, membership); err != nil {
		return fmt.Errorf("send the offset: %w", err)
	}
	if sendErr != nil {
		return sendErr
	}
	t.observe(StepOffsetSent, batch.NextOffset)
	if ctx.Err() != nil {
		return ErrNotOwner
	}
	return nil
}

func (t *transactional[M]) abort(ctx context.Context, cause error, answers *acks) Result {
	abortErr := t.producer.Abort()
	if _, named := errors.AsType[*GuiltyError](cause); !named && answers != nil {
		ctx, cancel := context.WithTimeout(ctx, reportWait)
		defer cancel()
		if guilty, ok := errors.AsType[*GuiltyError](answers.wait(ctx, t.options)); ok {
			cause = guilty
		}
	}
	if abortErr != nil {
		return Result{Outcome: Unknown, Err: cause}
	}
	// After any other cause the producer itself may be at fault: its id may have expired, or its metadata be stale.
	routine := errors.Is(cause, ErrRebalanced) || errors.Is(cause, ErrRefused)
	return Result{Outcome: Aborted, Spent: !routine || !t.reusable(), Err: cause}
}

// reusable reports whether the producer may begin another transaction. Without KIP-890, all of a producer's
// transactions share one epoch, so the delayed first copy of a resent request would act on the next one, and could
// commit half of it (G2). A new producer has a new epoch, which shuts such a copy out.
func (t *transactional[M]) reusable() bool { return t.producer.Undisturbed() }

func (*transactional[M]) Failures() <-chan error { return nil }

func (t *transactional[M]) Close(context.Context) { t.producer.Close() }
