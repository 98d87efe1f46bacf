package commit

import (
	"context"
	"errors"
	"sync"
)

// acks collects the broker's answers to the outputs of one batch. A nil *acks asks for none.
type acks struct {
	mu      sync.Mutex
	pending int // Outputs without an answer, plus one until wait is called.
	failure error
	refusal *GuiltyError // The earliest output that was refused.
	done    chan struct{}
}

func newAcks() *acks { return &acks{pending: 1, done: make(chan struct{})} }

// Receipt takes the broker's answer to one output.
type Receipt struct {
	acks  *acks
	index int
}

func (a *acks) expect(index int) *Receipt {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending++
	return &Receipt{acks: a, index: index}
}

// Report records that the output was stored, or why not. Call it once, from any goroutine.
func (r *Receipt) Report(err error) {
	a := r.acks
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failure == nil {
		a.failure = err
	}
	if errors.Is(err, ErrRefused) && (a.refusal == nil || r.index < a.refusal.Index) {
		a.refusal = &GuiltyError{Index: r.index, Err: err}
	}
	if a.pending--; a.pending == 0 {
		close(a.done)
	}
}

// wait returns nil once every output is stored. It blames one only if each was sent alone: a refusal of a larger
// record batch falls on the innocent too. Call it once, after the last expect.
func (a *acks) wait(ctx context.Context, options Options) error {
	(&Receipt{acks: a}).Report(nil)
	var interrupted error
	select {
	case <-a.done:
	case <-ctx.Done():
		interrupted = ctx.Err()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.refusal != nil && options.Alone:
		return a.refusal
	case a.refusal != nil:
		return a.refusal.Err
	case a.failure != nil:
		return a.failure
	}
	return interrupted
}
