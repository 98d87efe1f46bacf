// Package clock has the engine's ways of waiting.
package clock

import (
	"context"
	"math/rand/v2"
	"time"
)

// Sleep waits for d, and reports whether ctx still lasts.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Jitter returns between half of d and d, so that those who failed together do not retry together.
func Jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }

// WaitAtMost runs wait, and gives up on it after the timeout.
func WaitAtMost(timeout time.Duration, wait func()) {
	ctx, done := context.WithCancel(context.Background())
	go func() {
		defer done()
		wait()
	}()
	Sleep(ctx, timeout)
}
