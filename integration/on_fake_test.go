//go:build !kafka

package integration

import "github.com/eosrelay/relay/integration/internal/cluster"

// churnRecords is smaller here, where the race detector slows everything tenfold.
const churnRecords = 20_000

func startCluster() (cluster.Cluster, error) { return cluster.StartFake() }

// rigArgs leaves the commands that bring their own broker to use it.
func rigArgs() []string { return nil }
