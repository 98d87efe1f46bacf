package client

import (
	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/eosrelay/relay/eos/internal/commit"
	"github.com/eosrelay/relay/mapping"
)

// Partition names one partition of one topic.
type Partition struct {
	Topic string
	Index int32
}

// PartitionOf returns the partition that tp names.
func PartitionOf(tp kafka.TopicPartition) Partition {
	return Partition{Topic: *tp.Topic, Index: tp.Partition}
}

// At returns p at an offset, as the client library takes it.
func (p Partition) At(offset int64) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: &p.Topic, Partition: p.Index, Offset: kafka.Offset(offset)}
}

// ListOf returns partitions as the client library takes them.
func ListOf(partitions []Partition) []kafka.TopicPartition {
	list := make([]kafka.TopicPartition, len(partitions))
	for i, p := range partitions {
		list[i] = p.At(0)
	}
	return list
}

// Offsets has an offset for each of some partitions.
type Offsets map[Partition]int64

// List returns the offsets as the client library takes them.
func (o Offsets) List() []kafka.TopicPartition {
	list := make([]kafka.TopicPartition, 0, len(o))
	for p, offset := range o {
		list = append(list, p.At(offset))
	}
	return list
}

// RecordOf returns a consumed message as a record. They share their bytes.
func RecordOf(m *kafka.Message) mapping.Record {
	r := mapping.Record{
		Source: mapping.Position{
			Topic: *m.TopicPartition.Topic, Partition: m.TopicPartition.Partition, Offset: int64(m.TopicPartition.Offset),
		},
		Key: m.Key, Value: m.Value, Timestamp: m.Timestamp,
	}
	if len(m.Headers) > 0 {
		r.Headers = make([]mapping.Header, len(m.Headers))
		for i, h := range m.Headers {
			r.Headers[i] = mapping.Header(h)
		}
	}
	return r
}

func messageOf(out commit.Output) kafka.Message {
	r := out.Record
	m := kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: &r.Topic, Partition: out.Partition},
		Key:            r.Key, Value: r.Value, Timestamp: r.Timestamp,
	}
	if out.Partition == commit.ByKey {
		m.TopicPartition.Partition = kafka.PartitionAny
	}
	if len(r.Headers) > 0 {
		m.Headers = make([]kafka.Header, len(r.Headers))
		for i, h := range r.Headers {
			m.Headers[i] = kafka.Header(h)
		}
	}
	return m
}
