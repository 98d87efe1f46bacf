//go:build kafka

// Package bench measures the built binary on Apache Kafka. The checker judges every run, so a fast wrong one fails.
package bench

import (
	"slices"
	"testing"

	"github.com/eosrelay/relay/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// report gives the median and the range of some rounds.
func report(b *testing.B, unit string, rounds []float64) {
	b.Helper()
	slices.Sort(rounds)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rounds[len(rounds)/2], "median-"+unit)
	b.ReportMetric(rounds[0], "min-"+unit)
	b.ReportMetric(rounds[len(rounds)-1], "max-"+unit)
}
