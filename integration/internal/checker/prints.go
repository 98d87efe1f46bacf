package checker

import (
	"context"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Print sums up the keys and values of one partition, in order.
type Print struct {
	Records int
	Hash    uint64
}

// Prints judges a topic that is too large to hold, where the model knows each output's partition and place. Two are
// equal only if nothing is lost, duplicated, reordered or wrong, but they do not say which.
type Prints map[int32]Print

// Add takes a partition's next record.
func (p Prints) Add(partition int32, key, value []byte) {
	so := p[partition]
	var parts [24]byte
	for i, part := range [...]uint64{so.Hash, xxhash.Sum64(key), xxhash.Sum64(value)} {
		binary.LittleEndian.PutUint64(parts[8*i:], part)
	}
	p[partition] = Print{Records: so.Records + 1, Hash: xxhash.Sum64(parts[:])}
}

// ReadPrints sums up what [Read] would return.
func ReadPrints(ctx context.Context, brokers []string, topic string) (Prints, error) {
	prints := Prints{}
	return prints, each(ctx, brokers, []string{topic}, func(r *kgo.Record) { prints.Add(r.Partition, r.Key, r.Value) })
}
