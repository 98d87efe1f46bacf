//go:build kafka

package integration

import "github.com/eosrelay/relay/integration/internal/cluster"

const churnRecords = 200_000

func startCluster() (cluster.Cluster, error) { return cluster.StartKafka(1, nil) }

// rigArgs points the commands that bring their own broker at Kafka.
func rigArgs() []string { return []string{"--brokers", shared.Addresses()[0]} }
