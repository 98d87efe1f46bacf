package admin

import (
	"context"
	"fmt"
	"sync"

	"github.com/eosrelay/relay/eos/internal/client"
	"github.com/eosrelay/relay/eos/internal/clock"
	"github.com/eosrelay/relay/eos/internal/commit"
	"github.com/eosrelay/relay/mapping"
)

const (
	sendBatchBytes = 1_000_000
	// sendWindowBytes bounds the records that wait for the broker's answer.
	sendWindowBytes = 16 << 20
	sendOverhead    = 256
)

// Sender writes records to one topic, in order and without duplicates. It is not safe for concurrent use.
type Sender struct {
	topic  client.Topic
	sender *client.Sender

	mu       sync.Mutex
	answered *sync.Cond
	waiting  int // The cost of the records without an answer.
	stored   int
	failure  error
}

// NewSender returns a sender, or a [*TopicError].
func (c *Client) NewSender(ctx context.Context, topic string) (*Sender, error) {
	described, err := c.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	options := commit.Options{MaxBatchBytes: sendBatchBytes}
	if described.MaxBatchBytes > 0 {
		options.MaxBatchBytes = min(described.MaxBatchBytes, sendBatchBytes)
	}
	sender, err := c.settings.NewSender(options, c.log)
	if err != nil {
		return nil, err
	}
	s := &Sender{topic: described, sender: sender}
	s.answered = sync.NewCond(&s.mu)
	return s, nil
}

// Send queues r for the sender's topic, and chooses its partition as the relay does. An error that concerns r starts
// with label. It may concern an earlier record; either way r is not sent.
func (s *Sender) Send(ctx context.Context, label string, r mapping.Record) error {
	r.Topic = s.topic.Name
	out, fits := commit.Place(&r, s.topic.Partitions)
	if !fits {
		return fmt.Errorf("%s: the topic %q has no partition %d", label, r.Topic, *r.Partition)
	}
	if err := mapping.CheckTimestamp(r.Timestamp); err != nil {
		return fmt.Errorf("%s: %w", label, err)
	}

	s.mu.Lock()
	for s.waiting > sendWindowBytes {
		s.answered.Wait()
	}
	if failure := s.failure; failure != nil {
		s.mu.Unlock()
		return failure
	}
	answer := &sendAnswer{sender: s, label: label, cost: r.Size() + sendOverhead}
	s.waiting += answer.cost
	s.mu.Unlock()

	if err := s.sender.SendTo(ctx, out, answer); err != nil {
		answer.Report(err)
		return fmt.Errorf("%s: %w", label, err)
	}
	return nil
}

type sendAnswer struct {
	sender *Sender
	label  string
	cost   int
}

func (a *sendAnswer) Report(err error) {
	s := a.sender
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting -= a.cost
	if err == nil {
		s.stored++
	} else if s.failure == nil {
		s.failure = fmt.Errorf("%s: %w", a.label, err)
	}
	s.answered.Broadcast()
}

// Close waits until each record is stored or has failed, which takes 30 s at most. It returns how many were stored,
// and the first failure.
func (s *Sender) Close() (stored int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.waiting > 0 {
		s.answered.Wait()
	}
	clock.WaitAtMost(closeTimeout, s.sender.Close)
	return s.stored, s.failure
}
