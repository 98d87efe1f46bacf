//go:build kafka

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eosrelay/relay/integration/internal/checker"
	"github.com/eosrelay/relay/integration/internal/harness"
)

// BenchmarkSidecar takes one partition with 1,000 keys through an app in this process. The time runs from the first
// call to the last commit.
func BenchmarkSidecar(b *testing.B) {
	const rounds, keys = 3, 1000
	kafka := harness.StartKafka(b, 1, nil)
	cases := []struct {
		name    string
		records int
		takes   time.Duration
		with    harness.Settings
		rates   []float64
	}{
		{name: "10ms-serial", records: 400, takes: 10 * time.Millisecond, with: harness.Settings{"APP_ORDER": "partition"}},
		{name: "10ms-64-at-once", records: 30_000, takes: 10 * time.Millisecond, with: harness.Settings{"APP_CONCURRENCY": "64"}},
		{name: "instant", records: 100_000},
		{name: "instant-batches", records: 400_000, with: harness.Settings{"APP_BATCH": "100"}},
	}
	for range rounds {
		for i := range cases {
			c := &cases[i]
			p := harness.NewPipeline(b, kafka)
			p.Create(p.Source, 1, nil)
			p.Create(p.Target, 1, nil)
			records := make([]*kgo.Record, c.records)
			for id := range records {
				records[id] = order(id, keys, orderBytes, time.Now())
			}
			p.Produce(records...)

			app := &chargingApp{takes: c.takes}
			server := httptest.NewServer(app)
			relay := p.Start(c.with, harness.Settings{"APP_URL": server.URL})
			p.AwaitCaughtUp()
			c.rates = append(c.rates, float64(c.records)/time.Since(*app.first.Load()).Seconds())
			relay.Stop()
			server.Close()
			p.Verify(func(r *kgo.Record) []checker.Want {
				return []checker.Want{{Topic: p.Target, Key: r.Key, Value: fmt.Appendf(nil, `{"charged":%d}`, r.Offset)}}
			})
		}
	}
	for _, c := range cases {
		report(b, c.name+"-records/s", c.rates)
	}
	b.ReportMetric(cases[1].rates[rounds/2]/cases[0].rates[rounds/2], "times-serial")
}

// chargingApp reads each order's id, and answers with it.
type chargingApp struct {
	takes time.Duration
	first atomic.Pointer[time.Time]
}

func (a *chargingApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.first.CompareAndSwap(nil, new(time.Now()))
	type envelope struct{ Value struct{ ID int } }
	body, err := io.ReadAll(r.Body)
	time.Sleep(a.takes)
	var (
		one   envelope
		batch []envelope
		reply []byte
	)
	switch {
	case err != nil:
	case body[0] == '[':
		err, reply = json.Unmarshal(body, &batch), []byte{'['}
		for _, e := range batch {
			reply = fmt.Appendf(reply, `{"value":{"charged":%d}},`, e.Value.ID)
		}
		reply[len(reply)-1] = ']'
	default:
		err = json.Unmarshal(body, &one)
		reply = fmt.Appendf(reply, `{"value":{"charged":%d}}`, one.Value.ID)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = w.Write(reply) // The relay asks again for a reply that it did not get.
}
