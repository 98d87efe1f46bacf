// Package broker runs an imitation of Kafka in this process, for trying things.
package broker

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Broker is a single broker on loopback that keeps everything in memory.
type Broker struct{ cluster *kfake.Cluster }

// Start listens on a port, or on a free one if that is 0. Topics gives the partition count of each topic to create.
func Start(port int, topics map[string]int32) (*Broker, error) {
	options := []kfake.Opt{kfake.Ports(port)}
	for name, partitions := range topics {
		options = append(options, kfake.SeedTopics(partitions, name))
	}
	cluster, err := kfake.NewCluster(options...)
	if err != nil {
		return nil, fmt.Errorf("start the broker: %w", err)
	}
	return &Broker{cluster: cluster}, nil
}

// Address returns the broker's host:port.
func (b *Broker) Address() string { return b.cluster.ListenAddrs()[0] }

// Close stops the broker, and drops all that it holds.
func (b *Broker) Close() { b.cluster.Close() }
