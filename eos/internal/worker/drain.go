package worker

import (
	"context"
	"time"

	"github.com/eosrelay/relay/eos/internal/commit"
)

// drain writes what a finishing worker still has.
func (w *Worker) drain(writer commit.Writer, options commit.Options) error {
	if w.scheduler != nil {
		return w.drainCalls(writer, options)
	}
	for w.owning.Err() == nil {
		if w.DrainOnFinish {
			w.queue.refill()
			if err := w.mapSome(w.owning, time.Now().Add(w.CommitInterval)); err != nil {
				return err
			}
		}
		if !w.queue.canCommit() {
			break
		}
		if err := w.write(writer, options); err != nil {
			return err
		}
	}
	return nil
}

// drainCalls finishes every record up to the last one that the app was called for, so that the next owner has no
// call to repeat.
func (w *Worker) drainCalls(writer commit.Writer, options commit.Options) error {
	s := w.scheduler
	if !s.finishing() {
		s.drainUntil = time.Now().Add(w.Caller.DrainTimeout)
	}
	ctx, giveUp := context.WithDeadline(w.owning, s.drainUntil)
	defer giveUp()
	s.waitWithin(ctx)
	w.queue.refill()
	for w.owning.Err() == nil {
		if s.advance(ctx) != nil {
			giveUp() // What is finished can still commit.
		}
		over := s.inFlight == 0 || ctx.Err() != nil
		switch {
		case w.queue.canCommit() && (over || w.batchIsFull()):
			if err := w.write(writer, options); err != nil {
				return err
			}
		case over:
			return nil
		default:
			select {
			case <-w.queue.inbox.wake:
			case <-ctx.Done():
			}
		}
	}
	return nil
}
