package harness

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eosrelay/relay/integration/internal/checker"
)

// Orders is the workload of the fault tests. Its mapping filters, reshapes and fans out to a second topic, and a few
// of its records are bad, so that a torn transaction shows in any of its parts.
type Orders struct {
	*Pipeline
	Audit string
	// Payments is empty unless the workload is a join.
	Payments string

	next atomic.Int64
}

const ordersMapping = `select(.value.amount > 0)
	| .value |= {id, cents: (.amount * 100)}
	| ., (select(.value.id % 5 == 0) | .topic = $ENV.AUDIT)`

// statefulMapping is the same, with each customer's running sum in every output.
const statefulMapping = `select(.value.amount > 0)
	| .state.sum += .value.amount
	| .value = {id: .value.id, cents: (.value.amount * 100), sum: .state.sum}
	| ., (select(.value.id % 5 == 0) | .topic = $ENV.AUDIT)`

var workload = flag.String("workload", "", "give the orders workload state, timers, windows or a join")

// RememberIfStateful gives a pipeline that copies a changelog, in a run of the suite with state. An id that was stored
// for a record that did not commit would drop that record.
func (p *Pipeline) RememberIfStateful() {
	if *workload != "" {
		p.Settings = p.With(Settings{"DEDUPE_KEY": ".source.offset", "STATE_DIR": p.t.TempDir()})
	}
}

// NewOrders creates the workload's topics, and sets its mapping.
func NewOrders(p *Pipeline, partitions int32) *Orders {
	p.t.Helper()
	o := &Orders{Pipeline: p, Audit: p.Group + "-audit"}
	p.Create(p.Source, partitions, nil)
	p.Create(p.Target, 3, nil)
	p.Create(o.Audit, 1, nil)
	p.Settings["MAPPING"], p.Settings["VAR_AUDIT"] = ordersMapping, o.Audit
	if *workload != "" {
		choose := map[string]func() *Orders{"state": o.KeepState, "timers": o.SetTimers, "windows": o.CountInWindows, "join": o.Join}[*workload]
		require.NotNil(p.t, choose, "-workload: want state, timers, windows or join")
		choose()
	}
	return o
}

// KeepState makes the workload stateful. Its instances share a directory, as those on one machine do.
func (o *Orders) KeepState() *Orders {
	o.Settings = o.With(Settings{"MAPPING": statefulMapping, "STATE_KEY": ".key", "STATE_DIR": o.t.TempDir()}, NoTiming)
	return o
}

// Next returns so many new orders.
func (o *Orders) Next(n int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := range records {
		id := o.next.Add(1)
		value := fmt.Appendf(nil, `{"id":%d,"amount":%d}`, id, id%13)
		if id%211 == 0 {
			value = fmt.Appendf(nil, "java.lang.IllegalStateException: order %d", id)
		}
		records[i] = &kgo.Record{Key: fmt.Appendf(nil, "customer-%d", id%97), Value: value}
	}
	if o.Payments != "" {
		return o.withPayments(records)
	}
	return records
}

// Flow writes so many orders a second until the returned function is called.
func (o *Orders) Flow(perSecond int) (stop func()) {
	const ticksPerSecond = 20
	flowing, cancel := context.WithCancel(o.t.Context())
	done := make(chan error, 1)
	go func() {
		ticker := time.NewTicker(time.Second / ticksPerSecond)
		defer ticker.Stop()
		var err error
		for ; flowing.Err() == nil && err == nil; <-ticker.C {
			err = o.Client.ProduceSync(o.t.Context(), o.Next(max(perSecond/ticksPerSecond, 1))...).FirstErr()
		}
		done <- err
	}()
	return func() {
		o.t.Helper()
		cancel()
		require.NoError(o.t, <-done, "writing orders")
	}
}

type order struct{ ID, Amount int64 }

func customerOf(r *kgo.Record) string { return fmt.Sprint(r.Topic, r.Partition, " ", string(r.Key)) }

// Model returns what must come of the orders.
func (o *Orders) Model() checker.Model {
	switch {
	case o.Settings["STATE_SHARED"] != "":
		return o.joinModel()
	case o.Settings["WINDOW"] != "":
		return o.windowsModel()
	case o.Settings["ON_TIMER"] != "":
		return o.timersModel()
	}
	return o.recordsModel(map[string]int64{})
}

// recordsModel keeps each customer's sum in sums, if the workload has state.
func (o *Orders) recordsModel(sums map[string]int64) checker.Model {
	return func(r *kgo.Record) []checker.Want {
		var order order
		if json.Unmarshal(r.Value, &order) != nil {
			return o.DeadLetter(r)
		}
		if order.Amount == 0 {
			return nil
		}
		value := fmt.Appendf(nil, `{"cents":%d,"id":%d}`, order.Amount*100, order.ID)
		if o.Settings["STATE_KEY"] != "" {
			customer := customerOf(r)
			sums[customer] += order.Amount
			value = fmt.Appendf(value[:len(value)-1], `,"sum":%d}`, sums[customer])
		}
		wants := []checker.Want{{Topic: o.Target, Key: r.Key, Value: value}}
		if order.ID%5 == 0 {
			wants = append(wants, checker.Want{Topic: o.Audit, Key: r.Key, Value: value})
		}
		return wants
	}
}

// Finish waits for the group to catch up, stops the instances, which must all still run, and verifies the topics.
func (o *Orders) Finish(instances ...*Process) {
	o.t.Helper()
	o.Settle(instances...)
	o.Verify(o.Model(), o.Audit)
}

// Settle is Finish without the verifying.
func (o *Orders) Settle(instances ...*Process) {
	o.t.Helper()
	o.AwaitCaughtUp()
	if o.parks() {
		o.AwaitReleased()
	}
	o.AwaitDueTimers()
	for _, instance := range instances {
		instance.Stop()
	}
}
