package jq

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eosrelay/relay/mapping"
)

// envelopeSteps set, delete and read the envelope's own fields. FIELD stands for any of them.
var envelopeSteps = []string{
	`.FIELD = .FIELD`, `.FIELD |= .`, `.FIELD = null`, `.FIELD = false`, `.FIELD = "t"`, `.FIELD = 1766660000007`, `.FIELD = 2`, `del(.FIELD)`,
	`.FIELD |= empty`, `{FIELD}`, `{FIELD, FIELD}`, `{source, value, FIELD}`, `. + {FIELD: .FIELD}`, `.value = has("FIELD")`, `.value = keys`,
	`.value = .`, `.state = [.FIELD]`, `.headers.h = "x"`, `.state.n += 1`, `.other = 1 | del(.other)`, `., .`, `.`,
	`. as $before | .FIELD = null | $before`, `select(.FIELD)`, `with_entries(.)`, `.value = (. == (.FIELD = .FIELD))`,
}

// The compiled envelope makes a field only when it is looked at, and leaves alone what a mapping has not set.
func TestEnvelopesOfEveryKindAgreeWithGojq(t *testing.T) {
	fields, finished := mapping.EnvelopeFields(), 0
	for seed := range 3 * *programs {
		random := rand.New(rand.NewPCG(seed, 2))
		steps := make([]string, 1+random.IntN(3))
		for i := range steps {
			steps[i] = envelopeSteps[random.IntN(len(envelopeSteps))]
		}
		text := strings.Join(steps, " | ")
		for strings.Contains(text, "FIELD") {
			text = strings.Replace(text, "FIELD", fields[random.IntN(len(fields))].Name, 1)
		}
		codec := mapping.Codec{Source: mapping.JSON, Target: mapping.JSON, JSONKeys: random.IntN(4) == 0}
		mapper, err := New(text, Options{Codec: codec, Timers: true, Windows: true, Rows: true})
		if err != nil {
			continue // It reads a field that an earlier step has taken away.
		}
		for range 6 {
			r := recordOfAnyKind(random)
			got, done := mapper.mapFast(r)
			if !done {
				continue
			}
			finished++
			want, err := mapper.mapWithGojq(t.Context(), r)
			require.NoError(t, err, "%s on %+v", text, r)
			require.Equal(t, laidBare(want, r, codec), laidBare(got, r, codec), "%s on %+v", text, r)
		}
	}
	assert.Greater(t, finished, 6*int(*programs))
}

func recordOfAnyKind(random *rand.Rand) mapping.Record {
	const now = 1766660000000
	window := mapping.Window{Start: now, End: now + 60_000}
	r := mapping.Record{
		Source: mapping.Position{Topic: "in", Partition: 2, Offset: 5}, Value: []byte(`{"n":1}`),
		Topic:     oneOf(random, "out", "out", ""),
		Partition: oneOf(random, nil, new(int32(3))),
		Key:       oneOf(random, nil, []byte(`"k"`), []byte(`{"b": 1, "a": 2}`), []byte{0xFF}),
		Headers:   oneOf(random, nil, []mapping.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "i", Value: []byte{0xFF}}}),
		Timestamp: oneOf(random, time.Time{}, time.UnixMilli(now), time.UnixMilli(now), time.UnixMilli(-5)),
		State:     oneOf(random, nil, []byte(`{"n":1}`)),
		StateOnly: random.IntN(3) == 0,
		Moment: oneOf(random, nil, nil, &mapping.Moment{EventTime: now}, &mapping.Moment{EventTime: now, Window: window},
			&mapping.Moment{EventTime: now, StateName: "s:1"}),
	}
	if r.Moment != nil {
		r.Timer = oneOf[mapping.Clock](random, 0, now+1000)
	}
	if r.WritesRows = random.IntN(3) == 0; r.WritesRows {
		r.Table = oneOf(random, "", "orders")
	}
	return r
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
