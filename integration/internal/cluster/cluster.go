// Package cluster starts the brokers that the tests run against, on loopback.
package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Cluster is a running set of brokers.
type Cluster interface {
	Addresses() []string
	Close()
}

// groupTiming lets a KIP-848 group notice a dead member as soon as the tests' classic groups do.
var groupTiming = map[string]string{
	"group.consumer.session.timeout.ms":    "6000",
	"group.consumer.heartbeat.interval.ms": "500",
}

// Fake is an imitation of Kafka.
type Fake struct{ *kfake.Cluster }

// Addresses returns where it listens.
func (f Fake) Addresses() []string { return f.ListenAddrs() }

// StartFake returns one broker in this process.
func StartFake() (Fake, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.BrokerConfigs(groupTiming))
	return Fake{cluster}, err
}

// Root returns the top of the checkout.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, missing := os.Stat(filepath.Join(dir, "go.mod")); missing == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("not within the checkout"), err)
}

var ports = struct {
	sync.Mutex
	next int
}{next: 20000 + os.Getpid()%100*100}

// FreePort returns a loopback port on which nothing listens. It lies below the range from which the system hands out
// ports, so that no connection can take it while its broker is down.
func FreePort() (int, error) {
	ports.Lock()
	defer ports.Unlock()
	for ports.next < 32000 {
		ports.next++
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", ports.next)); err == nil {
			return ports.next, listener.Close()
		}
	}
	return 0, errors.New("no free port")
}
