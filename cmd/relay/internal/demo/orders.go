package demo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/eosrelay/relay/cmd/relay/internal/rig"
	"github.com/eosrelay/relay/eos/admin"
	"github.com/eosrelay/relay/mapping"
)

const (
	orders         = 3000
	customers      = 200
	ordersPerTrace = 500
	// The feed takes about 6 s.
	ordersPerTick, tick = 10, 20 * time.Millisecond

	stackTrace = "java.lang.NullPointerException: order is null\n\tat shop.OrderService.publish(OrderService.java:42)"
)

// feed writes each order's three events under its customer's key, with a stack trace among them now and then.
func feed(ctx context.Context, r *rig.Rig, topic string, fed *atomic.Int64) error {
	sender, err := r.NewSender(ctx, topic)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for id := 1; id <= orders && err == nil; id++ {
		customer := fmt.Appendf(nil, "customer-%d", id%customers)
		values := make([][]byte, 0, 4)
		for _, event := range []string{"OrderCreated", "OrderPaid", "OrderShipped"} {
			values = append(values, fmt.Appendf(nil, `{"id":%d,"type":%q,"amount":%d.%02d}`, id, event, 5+id%90, id%100))
		}
		if id%ordersPerTrace == 0 {
			values = append(values, []byte(stackTrace))
		}
		for _, value := range values {
			if err == nil {
				err = cmp.Or(ctx.Err(), sender.Send(ctx, id, mapping.Record{Key: customer, Value: value}))
			}
		}
		if fed.Add(1)%ordersPerTick == 0 {
			<-ticker.C
		}
	}
	_, failure := sender.Close()
	return cmp.Or(err, failure)
}

// service is one of the groups that read the orders.
type service struct {
	name      string
	instances int
	settings  map[string]string
	fate      func(mapping.Record) rig.Fate
}

var services = []service{
	{
		name: "notifications", instances: 2,
		settings: map[string]string{
			"STATE_KEY": ".key",
			"MAPPING":   `select(.value.type != "OrderCreated") | .state += 1 | .value = {id: .value.id, type: .value.type, nth: .state}`,
		},
		fate: func(r mapping.Record) rig.Fate {
			if bytes.Contains(r.Value, []byte("OrderCreated")) {
				return rig.Filtered
			}
			return writtenUnlessTrace(r)
		},
	},
	{
		name: "analytics", instances: 1,
		settings: map[string]string{"MAPPING": `.value |= {type, cents: (.amount * 100 | round)}`},
		fate:     writtenUnlessTrace,
	},
}

// miscounted returns how many notifications there are, and how many do not have their customer's next number.
func miscounted(ctx context.Context, r *rig.Rig, topic string) (all, wrong int, err error) {
	counts := map[string]int{}
	err = r.Tail(ctx, topic, admin.TailOptions{}, func(r mapping.Record) error {
		var notification struct{ Nth int }
		all++
		counts[string(r.Key)]++
		if json.Unmarshal(r.Value, &notification) != nil || notification.Nth != counts[string(r.Key)] {
			wrong++
		}
		return nil
	})
	return all, wrong, err
}

func writtenUnlessTrace(r mapping.Record) rig.Fate {
	if string(r.Value) == stackTrace {
		return rig.DeadLettered
	}
	return rig.Written
}
