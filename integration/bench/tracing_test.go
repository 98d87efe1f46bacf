//go:build kafka

package bench

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eosrelay/relay/integration/internal/collector"
	"github.com/eosrelay/relay/integration/internal/harness"
)

// BenchmarkTracing compares the CPU time with tracing off and with 1% sampled: by the relay, or by a producer
// that gives every record a traceparent.
func BenchmarkTracing(b *testing.B) {
	kafka, sink := startKafka(b), collector.StartForgetful(b)
	relay := func(name string, flags ...string) subject {
		return subject{name: name, start: func(p *harness.Pipeline, w workload) (int, func()) {
			settings := p.With(harness.Settings{"MAPPING": w.mapping, "CONSUMER_SESSION_TIMEOUT_MS": ""})
			relay := harness.Start(b, settings, "", append([]string{"run"}, flags...)...)
			return relay.PID(), func() {
				relay.Stop()
				require.NotContains(b, relay.Log(), "spans", "a span that is lost costs less")
			}
		}}
	}
	off := relay("off")
	sampling := relay("1% sampled", collector.Flag(b, sink.URL, "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01"))
	warmUp(b, kafka, []subject{off}, copying)

	plain, traced := sourceOf(b, kafka, 6, *records, orderBytes, copying, mapping), newSource(b, kafka, 6, copying, mapping)
	traced.producer = traced.NewClient(kgo.MaxBufferedRecords(50_000), kgo.WithHooks(tracingProducer{}))
	traced.fill(*records, orderBytes)

	var t table
	t.head("µs of CPU a record", off.name, sampling.name, "ratio")
	compare := func(name string, orders *source, w workload) {
		filled := func() *source { return orders }
		without, with := newCase(name, filled, w), newCase(name, filled, w)
		var ratios series
		for round := range 2**rounds - 1 {
			// The machine's speed changes by more from one run to the next than tracing costs, so the two run at once.
			var both sync.WaitGroup
			both.Go(func() { without.run(b, off) })
			both.Go(func() { with.run(b, sampling) })
			both.Wait()
			require.False(b, b.Failed(), "a run has failed")
			ratios = append(ratios, with.of(sampling).cpuMicros[round]/without.of(off).cpuMicros[round])
		}
		t.row(name, without.of(off).cpuMicros.String(), with.of(sampling).cpuMicros.String(), ratios.String())
	}
	for _, w := range []workload{copying, mapping} {
		compare(w.name, plain(), w)
		compare(w.name+", with traceparent", traced, w)
	}
	require.Positive(b, sink.Taken.Load(), "requests with spans")
	publish(b, "tracing", t.String())
}

// tracingProducer gives each record a traceparent, of which one in a hundred is sampled.
type tracingProducer struct{}

func (tracingProducer) OnProduceRecordBuffered(r *kgo.Record) {
	flags := 0
	if rand.IntN(100) == 0 {
		flags = 1
	}
	r.Headers = []kgo.RecordHeader{{Key: "traceparent", Value: fmt.Appendf(nil, "00-%016x%016x-%016x-%02x", rand.Uint64(), rand.Uint64(), rand.Uint64(), flags)}}
}
