package checker

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func records(topic string, values ...string) (all []*kgo.Record) {
	for i, value := range values {
		all = append(all, &kgo.Record{Topic: topic, Offset: int64(i), Value: []byte(value)})
	}
	return all
}

func copying(r *kgo.Record) []Want { return []Want{{Topic: "out", Key: r.Key, Value: r.Value}} }

func TestPlantedFaultsAreFound(t *testing.T) {
	null := records("out", "a", "b", "c", "")
	null[3].Value = nil
	spread := records("out", "b", "a", "c", "")
	spread[0].Partition = 1

	for name, c := range map[string]struct {
		outputs                            []*kgo.Record
		lost, duplicated, reordered, wrong int
	}{
		"none":               {outputs: records("out", "a", "b", "c", "")},
		"across partitions":  {outputs: spread},
		"loss":               {outputs: records("out", "a", "c", ""), lost: 1},
		"loss of all":        {lost: 4},
		"duplication":        {outputs: records("out", "a", "b", "b", "c", ""), duplicated: 1},
		"a replayed batch":   {outputs: records("out", "a", "b", "a", "b", "c", ""), duplicated: 2},
		"loss and duplicate": {outputs: records("out", "a", "a", "c", ""), lost: 1, duplicated: 1},
		"reordering":         {outputs: records("out", "a", "c", "b", ""), reordered: 1},
		"a wrong value":      {outputs: records("out", "a", "B", "c", ""), lost: 1, wrong: 1},
		"a wrong topic":      {outputs: records("other", "a", "b", "c", ""), lost: 4, wrong: 4},
		"null for empty":     {outputs: null, lost: 1, wrong: 1},
	} {
		r := Check(records("in", "a", "b", "c", ""), c.outputs, copying)
		assert.Equal(t, []int{c.lost, c.duplicated, c.reordered, c.wrong}, []int{r.Lost, r.Duplicated, r.Reordered, r.Wrong}, name)
		assert.Equal(t, c.lost+c.duplicated+c.reordered+c.wrong > 0, r.Err() != nil, name)
	}
}

func TestDeadLetterMustNameItsSource(t *testing.T) {
	model := func(r *kgo.Record) []Want { return []Want{{Topic: "dlq", Value: r.Value, DeadLetter: true}} }
	for offset, wrong := range map[string]int{"0": 0, "1": 1} {
		letter := records("dlq", "a")
		letter[0].Headers = []kgo.RecordHeader{
			{Key: "relay.error", Value: []byte("why")}, {Key: "relay.error.topic", Value: []byte("in")},
			{Key: "relay.error.partition", Value: []byte("0")}, {Key: "relay.error.offset", Value: []byte(offset)},
		}
		assert.Equal(t, wrong, Check(records("in", "a"), letter, model).Wrong)
	}
}

func TestReadSeesCommittedRecordsOnlyAndWaitsForOpenOnes(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	require.NoError(t, err)
	defer cluster.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.TransactionalID("id"))
	require.NoError(t, err)
	defer producer.Close()
	write := func(value string) {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), records("t", value)...).FirstErr())
	}

	write("kept")
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	write("aborted")
	brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err = Read(brief, cluster.ListenAddrs(), "t")
	require.Error(t, err)

	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	got, err := Read(t.Context(), cluster.ListenAddrs(), "t")
	require.NoError(t, err)
	require.Len(t, got, 1)
	assert.Equal(t, "kept", string(got[0].Value))
}
