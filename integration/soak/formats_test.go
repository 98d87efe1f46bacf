//go:build kafka

package soak

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/eosrelay/relay/integration/internal/checker"
	"github.com/eosrelay/relay/integration/internal/harness"
)

type (
	order struct {
		ID     int64 `avro:"id"     json:"id"`
		Amount int64 `avro:"amount" json:"amount"`
	}
	payment struct {
		ID    int64 `avro:"id"    json:"id"`
		Cents int64 `avro:"cents" json:"cents"`
	}
)

// avroFormat translates between the workload's JSON and a registered schema.
type avroFormat[T order | payment] struct {
	t      *testing.T
	schema *avro.Schema
	prefix []byte
}

func register[T order | payment](t *testing.T, registry *srfake.Registry, subject string) avroFormat[T] {
	schema := avro.MustSchemaFor[T]()
	id, _, err := registry.RegisterSchema(subject, sr.Schema{Schema: schema.String()})
	require.NoError(t, err)
	return avroFormat[T]{t: t, schema: schema, prefix: binary.BigEndian.AppendUint32([]byte{0}, uint32(id))}
}

// fromJSON leaves a bad record as it is.
func (f avroFormat[T]) fromJSON(text []byte) []byte {
	var value T
	if json.Unmarshal(text, &value) != nil {
		return text
	}
	data, err := f.schema.AppendEncode(bytes.Clone(f.prefix), &value)
	assert.NoError(f.t, err)
	return data
}

// toJSON reverses fromJSON.
func (f avroFormat[T]) toJSON(data []byte) []byte {
	payload, framed := bytes.CutPrefix(data, f.prefix)
	if !framed {
		return data
	}
	var value T
	_, err := f.schema.Decode(payload, &value)
	require.NoError(f.t, err)
	text, err := json.Marshal(value)
	require.NoError(f.t, err)
	return text
}

func (f avroFormat[T]) OnProduceRecordBuffered(r *kgo.Record) { r.Value = f.fromJSON(r.Value) }

// inAvro has a group read its orders and write its payments in Avro.
func inAvro(t *testing.T, g *group) {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	orders, payments := register[order](t, registry, "orders"), register[payment](t, registry, "payments")
	g.Settings = g.With(harness.Settings{"SOURCE_FORMAT": "avro", "SCHEMA_REGISTRY_URL": registry.URL(), "TARGET_SUBJECT": "payments"})
	g.hooks = append(g.hooks, orders)
	g.model = func() checker.Model {
		inJSON := g.Model()
		return func(source *kgo.Record) []checker.Want {
			decoded := *source
			decoded.Value = orders.toJSON(source.Value)
			wants := inJSON(&decoded)
			for i := range wants {
				wants[i].Value = payments.fromJSON(wants[i].Value)
			}
			return wants
		}
	}
}
