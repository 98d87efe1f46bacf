//go:build kafka

package bench

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eosrelay/relay/integration/internal/harness"
)

// BenchmarkFailover reports the longest that any record takes from its producer to a read_committed reader while one
// of two instances comes or goes. The relay has its default settings.
func BenchmarkFailover(b *testing.B) {
	kafka := startKafka(b)
	var t table
	t.head("one instance", "longest wait, seconds")
	type pair struct {
		*harness.Orders
		stays, changes *harness.Process
		id             harness.Settings
	}
	for _, c := range []struct {
		name   string
		static bool
		// Before leaves the group as the change finds it, and after makes it whole again.
		before, change, after func(*pair)
	}{
		{
			name:   "stops cleanly",
			change: func(p *pair) { p.changes.Stop(); p.stays.AwaitHolding(6) },
			after:  func(p *pair) { p.changes = p.Start() },
		},
		{
			name:   "joins",
			before: func(p *pair) { p.changes.Stop(); p.stays.AwaitHolding(6) },
			change: func(p *pair) { p.changes = p.Start(); p.changes.AwaitHolding(3) },
		},
		{
			name: "is killed, and restarts at once under its `RELAY_INSTANCE_ID`", static: true,
			change: func(p *pair) { p.changes.Kill(); p.changes = p.Start(p.id); p.changes.AwaitHolding(3) },
		},
		{
			name:   "is killed, and stays dead",
			change: func(p *pair) { p.changes.Kill(); p.stays.AwaitHolding(6) },
			after:  func(p *pair) { p.changes = p.Start() },
		},
	} {
		b.Run(c.name, func(b *testing.B) {
			p := &pair{Orders: harness.NewOrders(harness.NewPipeline(b, kafka), 6)}
			delete(p.Settings, "CONSUMER_SESSION_TIMEOUT_MS")
			if c.static {
				p.Settings["INSTANCE_ID"], p.id = "stays", harness.Settings{"INSTANCE_ID": "changes"}
			}
			p.stays, p.changes = p.Start(), p.Start(p.id)
			longest := watchDelay(b, p.Pipeline)
			stopFlow := p.Flow(500)
			settle := func() {
				p.AwaitProgress()
				time.Sleep(2 * time.Second) // For the reader, and past the client's least gap between rebalances.
			}
			var seconds series
			for range *rounds {
				p.stays.AwaitHolding(3)
				p.changes.AwaitHolding(3)
				if c.before != nil {
					c.before(p)
				}
				settle()
				longest.Store(0)
				c.change(p)
				settle()
				seconds = append(seconds, time.Duration(longest.Load()).Seconds())
				if c.after != nil {
					c.after(p)
				}
			}
			p.changes.AwaitHolding(3)
			stopFlow()
			p.Finish(p.stays, p.changes)
			t.row(c.name, seconds.String())
		})
	}
	publish(b, "failover", t.String())
}

// watchDelay keeps the greatest age at which an output was read. Outputs have their source's timestamp.
func watchDelay(b *testing.B, p *harness.Pipeline) *atomic.Int64 {
	longest := &atomic.Int64{}
	reader := p.NewClient(kgo.ConsumeTopics(p.Target), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond))
	go func() {
		for ctx := b.Context(); ctx.Err() == nil; {
			for r := range reader.PollFetches(ctx).RecordsAll() {
				if age := int64(time.Since(r.Timestamp)); age > longest.Load() {
					longest.Store(age)
				}
			}
		}
	}()
	return longest
}
