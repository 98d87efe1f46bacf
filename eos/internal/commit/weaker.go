package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eosrelay/relay/eos/internal/clock"
)

const (
	// maxInFlight is how many batches of one partition may wait for their acknowledgements.
	maxInFlight = 2
	// rebalanceWait is the pause before an offset that met a rebalance is committed again.
	rebalanceWait = 50 * time.Millisecond
)

// ErrLost says that outputs failed after their offset was committed.
var ErrLost = errors.New("outputs are lost")

// OffsetCommitter commits the partition's offset outside any transaction.
type OffsetCommitter func(nextOffset int64) error

// AtLeastOnce commits a batch's offset once its outputs are acknowledged. Both waits happen behind the worker's back.
func AtLeastOnce(to Sender, commit OffsetCommitter, options Options, observe Observer) Writer {
	return startPipelined(&pipelined{sender: to, commitAfter: commit, options: options, observe: observe})
}

// AtMostOnce commits a batch's offset, and only then sends its outputs.
func AtMostOnce(to Sender, commit OffsetCommitter, options Options, observe Observer) Writer {
	return startPipelined(&pipelined{sender: to, commitBefore: commit, options: options, observe: observe})
}

// AutoCommit only sends outputs, and leaves offsets to the consumer's timer.
func AutoCommit(to Sender, options Options, observe Observer) Writer {
	return startPipelined(&pipelined{sender: to, options: options, observe: observe})
}

// pipelined sends outputs without a transaction, and without waiting for their acknowledgements.
type pipelined struct {
	sender                    Sender
	commitBefore, commitAfter OffsetCommitter
	options                   Options
	observe                   Observer

	flights  chan flight
	failures chan error // Gets at most one, which ends the settling.
	cancel   context.CancelFunc
	settled  chan struct{} // Closed when the settling has ended.
}

// flight is a batch whose outputs are with the client.
type flight struct {
	answers    *acks
	nextOffset int64
}

func startPipelined(p *pipelined) *pipelined {
	ctx, cancel := context.WithCancel(context.Background())
	p.flights, p.failures = make(chan flight, maxInFlight), make(chan error, 1)
	p.cancel, p.settled = cancel, make(chan struct{})
	go func() {
		defer close(p.settled)
		for f := range p.flights {
			if err := p.settle(ctx, f); err != nil {
				p.failures <- err
				return
			}
		}
	}()
	return p
}

func (p *pipelined) Write(ctx context.Context, batch Batch) Result {
	if err := p.write(ctx, batch); err != nil {
		return Result{Outcome: Unknown, Err: err}
	}
	return Result{Outcome: Committed}
}

func (p *pipelined) write(ctx context.Context, batch Batch) error {
	if err := p.commit(ctx, p.commitBefore, batch.NextOffset); err != nil {
		return err
	}
	f := flight{answers: newAcks(), nextOffset: batch.NextOffset}
	if err := sendAll(ctx, p.sender, batch, f.answers, p.observe); err != nil {
		return p.undelivered(err, f)
	}
	// The guilty output's index means something only to the caller that still holds the batch.
	if p.options.Alone {
		return p.settle(ctx, f)
	}
	select {
	case p.flights <- f:
		return nil
	case err := <-p.failures:
		return err
	case <-ctx.Done():
		return ErrNotOwner
	}
}

func (p *pipelined) settle(ctx context.Context, f flight) error {
	if err := f.answers.wait(ctx, p.options); err != nil {
		return p.undelivered(err, f)
	}
	p.observe(StepProduced, f.nextOffset)
	return p.commit(ctx, p.commitAfter, f.nextOffset)
}

func (p *pipelined) undelivered(err error, f flight) error {
	if p.commitBefore == nil {
		return err
	}
	return fmt.Errorf("%w from the batch before offset %d, which was committed first: %w", ErrLost, f.nextOffset, err)
}

func (p *pipelined) commit(ctx context.Context, commit OffsetCommitter, nextOffset int64) error {
	if commit == nil {
		return nil
	}
	for ctx.Err() == nil {
		switch err := commit(nextOffset); {
		case err == nil:
			p.observe(StepCommitted, nextOffset)
			return nil
		case !errors.Is(err, ErrRebalanced):
			return fmt.Errorf("commit the offset: %w", err)
		}
		clock.Sleep(ctx, rebalanceWait)
	}
	return ErrNotOwner
}

func (p *pipelined) Failures() <-chan error { return p.failures }

func (p *pipelined) Close(ctx context.Context) {
	close(p.flights)
	select {
	case <-p.settled:
	case <-ctx.Done():
	}
	p.cancel()
	p.sender.Close()
}
