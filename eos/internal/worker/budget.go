package worker

import "sync/atomic"

// Budget is the memory that an instance's partitions have for the records they hold. A partition may borrow what
// the others leave unused, and can always take its own share, so together they hold less than twice the budget.
type Budget struct {
	bytes      int64
	held       atomic.Int64
	partitions atomic.Int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{bytes: bytes} }

// sharers is the number of partitions, and at least 1.
func (b *Budget) sharers() int64 { return max(b.partitions.Load(), 1) }

func (b *Budget) share() int64 { return b.bytes / b.sharers() }

// batchWeight is the weight that a partition's mapped records may always reach.
func (b *Budget) batchWeight() int64 { return max(b.share()/2, minBatchWeight) }
