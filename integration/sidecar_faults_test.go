//go:build kafka

package integration

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/eosrelay/relay/integration/internal/harness"
	"github.com/eosrelay/relay/integration/internal/payments"
	"github.com/eosrelay/relay/integration/internal/proxy"
)

const appFails, appRecovers = "the app is failing", "the app answers again"

func TestAppIsDownForLongerThanEveryTimeout(t *testing.T) {
	const longestTimeout = 7 * time.Second
	o, app := sidecar(t, 1)
	o.Produce(o.Next(burst)...)
	relay := o.Start(settings{"CONSUMER_MAX_POLL_INTERVAL_MS": "7000", "PRODUCER_TRANSACTION_TIMEOUT_MS": "7000", "APP_MAX_ATTEMPTS": "1"})
	relay.AwaitLog("connection refused")
	app.Start()
	relay.AwaitLog(appRecovers)
	o.AwaitCaughtUp()

	app.Fail(func(w http.ResponseWriter, _ *http.Request, call payments.Call) bool {
		if call.Source.Offset >= burst+20 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return call.Source.Offset >= burst+20
	})
	o.Produce(o.Next(20)...)
	o.Produce(o.Next(burst)...)
	harness.Await(t, "what came before the outage to commit", func() bool { return o.Offset(0) == burst+20 })
	relay.AwaitLog("the app answered 503")
	before, began := len(app.Calls()), time.Now()
	time.Sleep(2 * longestTimeout) // The outage's length is the fault.
	awaitTransaction(t, o.Pipeline, "CompleteCommit")
	assert.Less(t, len(app.Calls())-before, 16+2*(6+int(time.Since(began)/(2500*time.Millisecond))+1), "probes")

	app.Fail(nil)
	app.Finish(relay)
	assert.Equal(t, 1, strings.Count(relay.Log(), `"holding"`), "the instance kept its place in the group")
	assert.Greater(t, strings.LastIndex(relay.Log(), appRecovers), strings.LastIndex(relay.Log(), appFails))
}

func TestAppMisbehaves(t *testing.T) {
	t.Parallel()
	answer := func(status int, body string) func(http.ResponseWriter, *http.Request) {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/charge")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body) // The relay may have gone.
		}
	}
	ways := []func(http.ResponseWriter, *http.Request){
		func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		answer(200, "<html>"), answer(200, `{"ok":true}`), answer(200, `[{"value":1},`), answer(200, `[[7]]`),
		answer(307, ""), answer(401, ""), answer(404, ""), answer(409, ""), answer(429, ""), answer(500, ""), answer(503, ""),
	}
	for name, with := range map[string]settings{"one by one": nil, "in batches": {"APP_BATCH": "5"}} {
		t.Run(name, func(t *testing.T) {
			o, app := sidecar(t, 2)
			var requests atomic.Int64
			app.Start().Fail(func(w http.ResponseWriter, r *http.Request, _ payments.Call) bool {
				n := int(requests.Add(1))
				if n%7 == 0 {
					ways[n/7%len(ways)](w, r)
				}
				return n%7 == 0
			})
			o.Produce(o.Next(3 * burst)...)
			o.RunUntilEnd(0, with, settings{"APP_TIMEOUT": "1s"})
			app.Finish()
			assert.Greater(t, int(requests.Load()), 7*len(ways))
		})
	}
}

func TestAppFlaps(t *testing.T) {
	o, app := sidecar(t, 2)
	relay := o.Start()
	stopFlow := o.Flow(200)
	for range 5 {
		app.Start().Fail(takes(10 * time.Millisecond))
		calls := len(app.Calls())
		harness.Await(t, "calls", func() bool { return len(app.Calls()) > calls+100 })
		app.Stop()
		time.Sleep(300 * time.Millisecond) // The outage's length is the fault.
	}
	stopFlow()
	app.Start()
	app.Finish(relay)
	assert.Contains(t, relay.Log(), appFails)
}

func TestAppIsDownDuringARebalance(t *testing.T) {
	o, app := sidecar(t, 4)
	app.Start()
	first := o.Start()
	stopFlow := o.Flow(100)
	harness.Await(t, "calls", func() bool { return len(app.Calls()) > 100 })
	app.Stop()
	first.AwaitLog(appFails)
	second := o.Start()
	second.AwaitHolding(2)
	second.AwaitLog(appFails)
	first.Stop()
	second.AwaitHolding(4)
	stopFlow()
	app.Start()
	app.Finish(second)
}

func TestRelayDiesInMidCall(t *testing.T) {
	o, app := sidecar(t, 2)
	o.Settings["INSTANCE_ID"] = "only"
	o.Produce(o.Next(3 * burst)...)
	app.Start()
	for _, order := range []int64{100, 400, 700} {
		var caught atomic.Bool
		app.Fail(func(_ http.ResponseWriter, r *http.Request, call payments.Call) bool {
			if call.Value.ID == order {
				caught.Store(true)
				<-r.Context().Done()
			}
			return false
		})
		relay := o.Start()
		harness.Await(t, "the call", caught.Load)
		relay.Kill()
	}
	app.Fail(nil)
	app.Finish(o.Start())
	assert.GreaterOrEqual(t, app.Repeats(), 3)
}

func TestFailedTransactionIsWrittenAgainWithoutACall(t *testing.T) {
	t.Parallel()
	for name, catch := range map[string]func(*proxy.Proxy) *proxy.Trap{
		"it is aborted":        func(p *proxy.Proxy) *proxy.Trap { return p.Catch(kmsg.TxnOffsetCommit, proxy.HoldRequest) },
		"it commits unnoticed": func(p *proxy.Proxy) *proxy.Trap { return p.CatchAll(proxy.HoldAnswer, kmsg.EndTxn) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newTrapped(t)
			app := payments.New(t, s.KeepState()).Start()
			relay := s.warmUp(settings{"PRODUCER_TRANSACTION_TIMEOUT_MS": "4000", "COMMIT_MAX_RECORDS": "100"})
			held := s.walkInto(catch(s.proxy))
			relay.AwaitLog("partition paused")
			held.Release()
			app.Finish(relay)
			assert.Zero(t, app.Repeats())
		})
	}
}

func TestRefusedOutputCallsAgainOnlyForTheRecordsThatSawItsState(t *testing.T) {
	p := bare(t)
	p.Create(p.Source, 1, nil)
	p.Create(p.Target, 1, config{"max.message.bytes": "2000"})
	calls := map[string]int{}
	serve(t, p, func(w http.ResponseWriter, _ http.Header, body string) {
		value := field(t, body, "value")[0]
		if calls[value]++; value == "0" {
			value = `"` + strings.Repeat("x", 3000) + `"`
		} else {
			value = `{"saw":` + field(t, body, "state")[0] + `}`
		}
		_, _ = io.WriteString(w, `{"state":"set","value":`+value+`}`)
	})
	p.Produce(&kgo.Record{Key: []byte("a"), Value: []byte("0")}, &kgo.Record{Key: []byte("b"), Value: []byte("1")},
		&kgo.Record{Key: []byte("a"), Value: []byte("2")})
	p.RunUntilEnd(0, settings{"STATE_KEY": ".key"})

	outputs := p.Read(p.Target)
	assert.Len(t, outputs, 2)
	for _, r := range outputs {
		assert.JSONEq(t, `{"saw":null}`, string(r.Value))
	}
	assert.Len(t, p.Read(p.DeadLetters), 1)
	assert.Equal(t, map[string]int{"0": 1, "1": 1, "2": 2}, calls)
}
