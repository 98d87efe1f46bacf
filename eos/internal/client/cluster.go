package client

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eosrelay/relay/eos/internal/clock"
)

const probeGap = 500 * time.Millisecond

// Cluster asks a cluster about its topics and offsets. It is safe for concurrent use.
type Cluster struct {
	brokers string
	log     *slog.Logger
	guard   guard
	handle  *producerHandle
	admin   *kafka.AdminClient

	lastFailure atomic.Pointer[string] // Why the latest connection failed.
	unreachable atomic.Bool
}

// connectionNoise is what surrounds the cause in a line about a failed connection.
var connectionNoise = regexp.MustCompile(`^\[thrd:[^\]]*(\]\S*)?\]: |/bootstrap| \(after \d+ms in state .*`)

// NewCluster returns a cluster that has not been reached yet.
func (s Settings) NewCluster(log *slog.Logger) (*Cluster, error) {
	c := &Cluster{brokers: strings.Join(s.Brokers, ","), log: log}
	watch := func(line kafka.LogEvent) {
		if line.Tag == "FAIL" {
			c.lastFailure.Store(new(connectionNoise.ReplaceAllString(line.Message, "")))
		}
	}
	// It produces nothing, so it must not ask for a producer id, which takes a permission of its own.
	p := merge(s.producer(nil), properties{"enable.idempotence": "false"})
	var err error
	if c.handle, err = newProducerHandle(p, log, &watcher{watch: watch}); err != nil {
		return nil, fmt.Errorf("make a client: %w", err)
	}
	if c.admin, err = kafka.NewAdminClientFromProducer(c.handle.Producer); err != nil {
		c.handle.close()
		return nil, fmt.Errorf("make a client: %w", err)
	}
	return c, nil
}

// Close waits for the calls under way, each of which is bounded.
func (c *Cluster) Close() { c.guard.close(c.handle.close) }

func (c *Cluster) answers() bool {
	return c.guard.use(func() error {
		_, err := c.handle.GetMetadata(nil, false, requestTimeoutMs)
		return err
	}) == nil
}

// Outage says why no broker answers, for when none does.
func (c *Cluster) Outage() error {
	cause := "no answer; check the address, and whether the listener uses TLS"
	if failure := c.lastFailure.Load(); failure != nil {
		cause = *failure
	}
	return fmt.Errorf("cannot reach Kafka at %s: %s", c.brokers, cause)
}

// Await returns once a broker answers, or with ctx's error. It warns once of each outage.
func (c *Cluster) Await(ctx context.Context) error {
	for ctx.Err() == nil {
		if c.answers() {
			if c.unreachable.Swap(false) {
				c.lastFailure.Store(nil)
				c.log.Info("Kafka is reachable again")
			}
			return nil
		}
		if ctx.Err() == nil && !c.unreachable.Swap(true) {
			c.log.Warn(c.Outage().Error() + "; retrying")
		}
		clock.Sleep(ctx, probeGap)
	}
	return ctx.Err()
}

// Unreachable reports whether Await is waiting out an outage.
func (c *Cluster) Unreachable() bool { return c.unreachable.Load() }

// ask makes one admin request, with a deadline.
func ask[T any](ctx context.Context, c *Cluster, request func(context.Context) (T, error)) (answer T, err error) {
	const timeout = 2 * requestTimeout
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = c.guard.use(func() error {
		answer, err = request(ctx)
		return err
	})
	return answer, err
}
