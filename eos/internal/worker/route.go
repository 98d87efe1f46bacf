package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eosrelay/relay/eos/internal/commit"
	"github.com/eosrelay/relay/mapping"
)

// Topic is what a writer must know of a topic.
type Topic struct {
	Partitions int32
	// MaxBatchBytes is the largest record batch that it takes, or 0 if that is not known.
	MaxBatchBytes int
}

// ErrNoSuchTopic says that a topic does not exist, and did not at any time that this instance looked.
var ErrNoSuchTopic = errors.New("does not exist")

// ErrIllegalTopic says that the cluster will never have a topic of that name.
var ErrIllegalTopic = errors.New("the cluster refuses the topic's name")

// Topics describes the topics that outputs go to.
type Topics interface {
	// Describe may answer from a cache, but not with what it learned before the given time. A topic that has been
	// deleted is an outage, not ErrNoSuchTopic.
	Describe(ctx context.Context, name string, since time.Time) (Topic, error)
	// Forget makes the next calls of Describe ask the cluster.
	Forget()
}

// router chooses partitions for the outputs of one batch.
type router struct {
	*Worker
	began   time.Time
	topics  map[string]Topic
	missing map[string]bool
}

func (w *Worker) newRouter() *router {
	return &router{Worker: w, began: time.Now(), topics: map[string]Topic{}, missing: map[string]bool{}}
}

// route returns a [*mapping.BadRecordError] if out has no place to go.
func (r *router) route(out *mapping.Record) (commit.Output, error) {
	topic, err := r.describe(out.Topic, func(t Topic) bool {
		_, fits := commit.Place(out, t.Partitions)
		return fits
	})
	switch {
	case errors.Is(err, ErrNoSuchTopic):
		return commit.Output{}, unroutable("the topic %q does not exist; create it, or set RELAY_CREATE_TOPICS=true",
			out.Topic)
	case errors.Is(err, ErrIllegalTopic):
		return commit.Output{}, unroutable("%w", err)
	case err != nil:
		return commit.Output{}, err
	}
	placed, fits := commit.Place(out, topic.Partitions)
	if !fits {
		return commit.Output{}, unroutable("the topic %q has no partition %d, only 0 to %d",
			out.Topic, *out.Partition, topic.Partitions-1)
	}
	return placed, nil
}

// describe returns a topic, as it is now unless what is known of it will do.
func (r *router) describe(name string, willDo func(Topic) bool) (Topic, error) {
	if r.missing[name] {
		return Topic{}, ErrNoSuchTopic
	}
	topic, known := r.topics[name]
	if known && willDo(topic) {
		return topic, nil
	}
	topic, err := r.Topics.Describe(r.owning, name, time.Time{})
	if err == nil && !willDo(topic) {
		// G5: a record is not bad on the word of a cache that is older than it.
		topic, err = r.Topics.Describe(r.owning, name, r.began)
	}
	if err != nil {
		r.missing[name] = errors.Is(err, ErrNoSuchTopic)
		return Topic{}, err
	}
	r.topics[name] = topic
	r.sizer.fit(topic)
	return topic, nil
}

func unroutable(format string, args ...any) error {
	return &mapping.BadRecordError{Stage: mapping.StageProduce, Err: fmt.Errorf(format, args...)}
}
