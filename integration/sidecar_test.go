package integration

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eosrelay/relay/integration/internal/checker"
	"github.com/eosrelay/relay/integration/internal/harness"
	"github.com/eosrelay/relay/integration/internal/payments"
)

// sidecar is the stateful orders workload with an app in place of its mapping. The app is not started.
func sidecar(t *testing.T, partitions int32) (*harness.Orders, *payments.App) {
	o := orders(t, partitions).KeepState()
	return o, payments.New(t, o)
}

// takes makes each call last a while.
func takes(d time.Duration) payments.Fault {
	return func(http.ResponseWriter, *http.Request, payments.Call) bool {
		time.Sleep(d)
		return false
	}
}

// serve makes a handler the pipeline's app. Its calls never overlap.
func serve(t *testing.T, p *harness.Pipeline, handle func(w http.ResponseWriter, header http.Header, body string)) {
	var serial sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			serial.Lock()
			defer serial.Unlock()
			handle(w, r.Header, string(body))
		}
	}))
	t.Cleanup(server.Close)
	p.Settings["APP_URL"] = server.URL
}

func TestAppGivesOutputsAndState(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		with        settings
		least, most int // Requests at once.
	}{
		"by key":       {settings{"APP_CONCURRENCY": "5"}, 2, 5},
		"by partition": {settings{"APP_ORDER": "partition"}, 1, 1},
		"in batches":   {settings{"APP_BATCH": "7"}, 2, 16},
	} {
		t.Run(name, func(t *testing.T) {
			o, app := sidecar(t, 1)
			app.Start().Fail(takes(3 * time.Millisecond))
			o.Produce(o.Next(400)...)
			o.RunUntilEnd(0, c.with)
			app.Finish()
			assert.Zero(t, app.Repeats())
			assert.GreaterOrEqual(t, app.Busiest(), c.least)
			assert.LessOrEqual(t, app.Busiest(), c.most)
		})
	}
}

func TestMappingRunsBeforeTheApp(t *testing.T) {
	p := pipeline(t, 1)
	p.Produce(&kgo.Record{Key: []byte("k"), Value: []byte("a b")}, &kgo.Record{Key: []byte("k"), Value: []byte("quiet")},
		&kgo.Record{Key: []byte("k"), Value: []byte("c")})
	var seen []string
	keys := map[string]bool{}
	serve(t, p, func(w http.ResponseWriter, header http.Header, body string) {
		seen, keys[header.Get("Idempotency-Key")] = append(seen, field(t, body, "value")[0]+field(t, body, "state")[0]), true
		switch {
		case strings.Contains(body, `{"word":"a"}`):
			_, _ = io.WriteString(w, `{"value": "A", "state": 10}`)
		case strings.Contains(body, `{"word":"c"}`):
			_, _ = io.WriteString(w, `{"key": "other"}`)
		}
	})
	p.RunUntilEnd(0, settings{"SOURCE_FORMAT": "text", "STATE_KEY": ".key", "MAPPING": `.state += 1
		| if .value == "quiet" then .topic = false else .value = {word: (.value | split(" ")[])} end`})

	assert.Equal(t, []string{`{"word":"a"}1`, `{"word":"b"}10`, `{"word":"c"}12`}, seen)
	assert.Len(t, keys, 3)
	var written []string
	for _, r := range p.Read(p.Target) {
		written = append(written, fmt.Sprintf("%s %s", r.Key, r.Value))
	}
	assert.Equal(t, []string{"k A", `other {"word":"c"}`}, written)
}

func TestEndpointThatTakesValues(t *testing.T) {
	p := pipeline(t, 1)
	p.Produce(harness.Values("200", "409", "422", "500", "503", "204", "201")...)
	calls := map[string]int{}
	serve(t, p, func(w http.ResponseWriter, _ http.Header, body string) {
		status := 0
		if _, _ = fmt.Sscan(body, &status); body == "503" && calls[body] >= 3 {
			status = http.StatusOK
		}
		calls[body]++
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
	p.Settings = p.With(settings{"APP_BODY": "value", "APP_DONE_STATUS": "409", "APP_MAX_ATTEMPTS": "2"})
	p.RunUntilEnd(0)

	p.Verify(byOffset(p, "c-ddc-c"))
	assert.Equal(t, map[string]int{"200": 1, "409": 1, "422": 1, "500": 2, "503": 4, "204": 1, "201": 1}, calls)
	letters := p.Read(p.DeadLetters)
	assert.Equal(t, "the app answered 422: 422", checker.Header(letters[0], "relay.error"))
	assert.Equal(t, "RELAY_APP_MAX_ATTEMPTS=2 is reached: the app answered 500: 500", checker.Header(letters[1], "relay.error"))
	assert.Equal(t, "app", checker.Header(letters[1], "relay.error.stage"))

	p.RunUntilEnd(0, settings{"GROUP": p.Group + "-2", "TARGET_TOPIC": "", "DLQ_TOPIC": p.DeadLetters})
	assert.Len(t, p.Read(p.Target), 3, "without a target, replies are ignored")
	assert.Len(t, p.Read(p.DeadLetters), 4)
}

func TestRejectedBatchCostsOnlyItsBadRecord(t *testing.T) {
	p := pipeline(t, 1)
	records := numbers(0, 40)
	for i, r := range records {
		r.Key = fmt.Appendf(nil, "k%d", i)
	}
	p.Produce(records...)
	serve(t, p, func(w http.ResponseWriter, _ http.Header, body string) {
		switch {
		case strings.Contains(body, `"k7"`):
			w.WriteHeader(http.StatusBadRequest)
		case strings.Contains(body, `"k30"`):
			w.WriteHeader(http.StatusInternalServerError)
		default:
			_, _ = io.WriteString(w, "[{}"+strings.Repeat(",{}", strings.Count(body, `"source"`)-1)+"]")
		}
	})
	p.RunUntilEnd(0, settings{"APP_BATCH": "20", "APP_MAX_ATTEMPTS": "2"})
	p.Verify(byOffset(p, strings.Repeat("c", 7)+"d"+strings.Repeat("c", 22)+"d"+strings.Repeat("c", 9)))
}

func TestIdempotencyKeyFollowsTheRecord(t *testing.T) {
	p := pipeline(t, 1)
	now := time.Now()
	produce := func() {
		p.ProduceTo(0, &kgo.Record{Value: []byte(`{"id":7}`), Timestamp: now})
	}
	var key atomic.Value
	serve(t, p, func(_ http.ResponseWriter, header http.Header, _ string) { key.Store(header.Get("Idempotency-Key")) })
	run := func(changes ...settings) any {
		key.Store("")
		p.RunUntilEnd(0, changes...)
		require.Len(t, key.Load(), 32)
		return key.Load()
	}
	produce()
	first := run()
	p.SetOffset(0)
	assert.Equal(t, first, run(), "after a replay")
	p.SetOffset(0)
	assert.NotEqual(t, first, run(settings{"APP_KEY_SALT": "again"}), "with a salt")
	byID := settings{"GROUP": p.Group + "-2", "DEDUPE_KEY": ".value.id", "DEDUPE_WINDOW": "1ms"}
	firstByID := run(byID)
	assert.NotEqual(t, first, run(settings{"GROUP": p.Group + "-3"}), "in another group")
	p.Produce(harness.Values(`{"id":7,"again":true}`)...)
	assert.Equal(t, firstByID, run(byID), "for the same id, past the window")

	p.Delete(p.Source)
	p.Create(p.Source, 1, nil)
	produce()
	p.SetOffset(0)
	assert.NotEqual(t, first, run(), "in a recreated topic")
}

func TestSlowKeyHoldsBackABoundedNumberOfRecordsAndNoOtherPartition(t *testing.T) {
	const before, window = 50, 1000
	o, app := sidecar(t, 2)
	release := make(chan struct{})
	app.Start().Fail(func(_ http.ResponseWriter, r *http.Request, call payments.Call) bool {
		if call.Key == "slow" {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return false
	})
	good := func(n int) []*kgo.Record {
		return slices.DeleteFunc(o.Next(2*n), func(r *kgo.Record) bool { return r.Value[0] != '{' })[:n]
	}
	records := good(before + window + 200)
	records[before].Key = []byte("slow")
	o.ProduceTo(0, records...)
	relay := o.Start(settings{"APP_TIMEOUT": "10m"})
	harness.Await(t, "the records behind the slow one", func() bool { return len(app.Calls()) >= before+window })

	others := good(100)
	for _, r := range others {
		r.Key = append(r.Key, "-elsewhere"...)
	}
	o.ProduceTo(1, others...)
	harness.Await(t, "what is finished to commit", func() bool { return o.Offset(0) == before && o.Offset(1) == 100 })
	assert.Len(t, app.Calls(), before+window+100)

	// The next owner would count twice any state that was committed from beyond the slow record.
	relay.Stop()
	close(release)
	o.RunUntilEnd(0)
	app.Finish()
}

func TestRollingDeployRepeatsNoCall(t *testing.T) {
	o, app := sidecar(t, 2)
	app.Start().Fail(func(_ http.ResponseWriter, _ *http.Request, call payments.Call) bool {
		time.Sleep(time.Duration(call.Value.ID*7%40) * time.Millisecond)
		return false
	})
	o.Settings["APP_DRAIN_TIMEOUT"] = "60s" // So that a slow machine cannot run out of it.
	o.Produce(o.Next(600)...)
	stopFlow := o.Flow(200)
	old := o.Start()
	old.AwaitHolding(2)
	for range 2 {
		next := o.Start()
		next.AwaitHolding(1)
		old.Stop()
		next.AwaitHolding(2)
		old = next
	}
	stopFlow()
	app.Finish(old)
	assert.Zero(t, app.Repeats())
}

func TestNoLaterRecordOfItsKeyIsActedOnWhenABadRecordStopsThePartition(t *testing.T) {
	p := pipeline(t, 1)
	p.Produce(numbers(0, 10)...)
	called := map[string]bool{}
	serve(t, p, func(w http.ResponseWriter, header http.Header, _ string) {
		if called[header.Get("Relay-Offset")] = true; header.Get("Relay-Offset") == "2" {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	})
	p.RunUntilEnd(1, settings{"APP_BODY": "value", "ON_ERROR": "stop"})
	assert.Equal(t, []string{"0", "1", "2"}, slices.Sorted(maps.Keys(called)))
	assert.EqualValues(t, 2, p.Offset(0))
}
