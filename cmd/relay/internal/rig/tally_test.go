package rig

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eosrelay/relay/mapping"
)

func TestPlantedFaultsAreCounted(t *testing.T) {
	fates := []Fate{Written, Written, Filtered, DeadLettered, Written}
	var source []mapping.Record
	for offset := range fates {
		source = append(source, mapping.Record{Source: mapping.Position{Partition: 2, Offset: int64(offset)}})
	}
	letter := mapping.Record{Headers: []mapping.Header{
		{Key: "relay.error.partition", Value: []byte("2")}, {Key: "relay.error.offset", Value: []byte("3")},
	}}
	for _, c := range []struct {
		outputs []int
		letters []mapping.Record
		want    Tally
	}{
		{[]int{0, 1, 4}, []mapping.Record{letter}, Tally{}},
		{[]int{0, 4}, nil, Tally{Lost: 2}},
		{[]int{0, 1, 0, 1, 4}, []mapping.Record{letter, letter}, Tally{Duplicated: 3}},
		{[]int{0, 4, 1}, []mapping.Record{letter}, Tally{OutOfOrder: 1}},
	} {
		var outputs []mapping.Record
		for _, offset := range c.outputs {
			header := mapping.Header{Key: "relay.source", Value: fmt.Appendf(nil, "a/group/orders/2/%d/1of1", offset)}
			outputs = append(outputs, mapping.Record{Headers: []mapping.Header{header}})
		}
		got, err := count(source, outputs, c.letters, func(r mapping.Record) Fate { return fates[r.Source.Offset] })
		require.NoError(t, err)
		assert.Equal(t, c.want == Tally{}, got.Exact())
		c.want.In, c.want.Out, c.want.DeadLetters = len(source), len(outputs), len(c.letters)
		assert.Equal(t, c.want, got)
	}
}
