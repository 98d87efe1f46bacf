package worker

import (
	"sync"
	"time"
)

// Pacer spaces out an instance's commits. Partitions get their turns in the order in which they ask.
type Pacer struct {
	gap time.Duration

	mu   sync.Mutex
	free time.Time // The first turn that nobody has.
}

// NewPacer returns a pacer for so many commits a second.
func NewPacer(rate int) *Pacer { return &Pacer{gap: time.Second / time.Duration(rate)} }

func (p *Pacer) reserve() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	turn := time.Now()
	if p.free.After(turn) {
		turn = p.free
	}
	p.free = turn.Add(p.gap)
	return turn
}
