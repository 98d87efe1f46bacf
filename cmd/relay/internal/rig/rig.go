// Package rig runs experiments on real relay processes, and counts their results from the topics.
package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/eosrelay/relay/cmd/relay/internal/broker"
	"github.com/eosrelay/relay/cmd/relay/internal/settings"
	"github.com/eosrelay/relay/eos/admin"
)

// Rig is a cluster with the topics and processes of one experiment. It is safe for concurrent use.
type Rig struct {
	*admin.Client
	// Address is where the cluster is.
	Address string

	embedded    *broker.Broker
	prefix      string
	environment map[string]string // What every process starts from.

	mu        sync.Mutex
	topics    []string
	instances []*Instance
}

// Open connects to brokers, or starts an embedded broker if that is empty. Of the relay's settings in environment,
// it uses only those that say how to log in to a cluster.
func Open(ctx context.Context, name, brokers string, environment map[string]string, stderr io.Writer) (*Rig, error) {
	r := &Rig{Address: brokers, environment: map[string]string{}}
	for name, value := range environment {
		if !strings.HasPrefix(name, "RELAY_") || brokers != "" && strings.HasPrefix(name, "RELAY_KAFKA_") {
			r.environment[name] = value
		}
	}
	if brokers == "" {
		var err error
		if r.embedded, err = broker.Start(0, nil); err != nil {
			return nil, err
		}
		r.Address = r.embedded.Address()
	} else {
		r.prefix = "relay-" + name + "-" + strings.ToLower(rand.Text()[:8]) + "-"
	}
	r.environment["RELAY_BROKERS"] = r.Address
	r.environment["RELAY_LOG_FORMAT"] = "json"

	s, mistakes := settings.Load(r.environment)
	err := mistakes.Err()
	if err == nil {
		warnings := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
		r.Client, err = admin.Connect(ctx, s.Connection(), warnings)
	}
	if err != nil {
		if r.embedded != nil {
			r.embedded.Close()
		}
		return nil, err
	}
	if r.environment["RELAY_STATE_DIR"], err = os.MkdirTemp("", "relay-"+name+"-"); err != nil {
		return nil, errors.Join(err, r.Close(ctx))
	}
	return r, nil
}

// Embedded reports whether the broker is the embedded one.
func (r *Rig) Embedded() bool { return r.embedded != nil }

// NewTopic creates a topic, and returns its full name, which no one else on the cluster has.
func (r *Rig) NewTopic(ctx context.Context, name string, partitions int32) (string, error) {
	name = r.prefix + name
	r.mu.Lock()
	r.topics = append(r.topics, name)
	r.mu.Unlock()
	return name, r.CreateTopic(ctx, name, partitions)
}

// Pipeline names a group and its topics.
type Pipeline struct{ Group, Source, Target, DeadLetters string }

// NewPipeline creates the target and the dead-letter topic of a group that reads source.
func (r *Rig) NewPipeline(ctx context.Context, name, source string, partitions int32) (p Pipeline, err error) {
	p = Pipeline{Group: r.prefix + name, Source: source}
	r.mu.Lock()
	r.topics = append(r.topics, p.Group+"-"+source+"-state") // The relay makes it, if the pipeline has state.
	r.mu.Unlock()
	if p.Target, err = r.NewTopic(ctx, name, partitions); err != nil {
		return p, err
	}
	p.DeadLetters, err = r.NewTopic(ctx, name+"-dlq", 1)
	return p, err
}

// Close kills the processes that still run, and deletes the topics.
func (r *Rig) Close(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, instance := range r.instances {
		instance.Kill()
	}
	if r.embedded != nil {
		defer r.embedded.Close()
	}
	defer r.Client.Close()
	err := os.RemoveAll(r.environment["RELAY_STATE_DIR"])
	if r.embedded != nil || len(r.topics) == 0 {
		return err
	}
	return errors.Join(err, r.DeleteTopics(ctx, r.topics...))
}
