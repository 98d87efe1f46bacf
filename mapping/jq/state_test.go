package jq

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/eosrelay/relay/mapping"
)

type stored string

func (s stored) Get(string) (mapping.Entry, error) { return mapping.Entry{Value: []byte(s)}, nil }

func step(t *testing.T, program string) *mapping.Step {
	t.Helper()
	mapper, err := New(program, Options{})
	require.NoError(t, err)
	keyer, err := NewKeyer("state key", ".key", Options{})
	require.NoError(t, err)
	return &mapping.Step{Mapper: mapper, StateKey: keyer, Target: "payments"}
}

func TestResultsChangeTheState(t *testing.T) {
	const unchanged, deleted = "unchanged", ""
	for program, want := range map[string]struct {
		state   string
		outputs int
	}{
		`.`:                                {unchanged, 1},
		`{value: 1}`:                       {unchanged, 1},
		`.state.n = .state.n + 0`:          {unchanged, 1},
		`.state.n += 1 | empty`:            {unchanged, 0},
		`.state.n += 1`:                    {`{"n":2,"price":19.90}`, 1},
		`.state = false | .topic = false`:  {`false`, 0},
		`{topic: false, state: 1}`:         {`1`, 0},
		`., (.state = 1), (.state = 1), .`: {`1`, 4},
		`del(.state)`:                      {deleted, 1},
		`{state: null}`:                    {deleted, 1},
	} {
		result, err := step(t, program).Apply(t.Context(), order(`1`), stored(`{"n":1,"price":19.90}`), 1766660000000)
		require.NoError(t, err, program)
		assert.Len(t, result.Outputs, want.outputs, program)
		if want.state == unchanged {
			assert.Empty(t, result.Changes, program)
			continue
		}
		require.Len(t, result.Changes, 1, program)
		assert.Equal(t, `s:"c-17"`, result.Changes[0].Name)
		assert.Equal(t, want.state, string(result.Changes[0].Value), program)
	}

	_, err := step(t, `.state = (1, 2)`).Apply(t.Context(), order(`1`), stored(`0`), 0)
	assert.ErrorContains(t, err, "in different ways")
	off := step(t, `.state = 1`)
	off.StateKey = nil
	_, err = off.Apply(t.Context(), order(`1`), nil, 0)
	assert.ErrorContains(t, err, "RELAY_STATE_KEY")
}

func TestChangeFromTheFutureCountsAsWrittenNow(t *testing.T) {
	r := order(`1`)
	r.Timestamp = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	clock := mapping.Clock(5).After(&r)
	assert.EqualValues(t, 5, clock)
	before := time.Now().UnixMilli()
	result, err := step(t, `.state = 1`).Apply(t.Context(), r, stored(`0`), clock)
	require.NoError(t, err)
	assert.WithinRange(t, time.UnixMilli(int64(result.Changes[0].Written)), time.UnixMilli(before), time.Now())
}

func TestKeysThatDifferStayDifferent(t *testing.T) {
	seen := map[string]bool{}
	distinct := func(program string, r mapping.Record) {
		keyer, err := NewKeyer("id", program, Options{})
		require.NoError(t, err)
		key, err := keyer.Key(t.Context(), r)
		require.NoError(t, err)
		assert.False(t, seen[key], key)
		seen[key] = true
	}
	for _, value := range []string{`228930314431312345`, `228930314431312346`, `7`, `"7"`, `[7]`, `false`, `1e400`, `1e401`} {
		distinct(".value", order(value))
	}
	for _, key := range []string{"\xff", "\xfe", "\uFFFD", "", `{"$base64":"/w=="}`} {
		distinct(".key", mapping.Record{Key: []byte(key), Value: []byte("not JSON, and not needed")})
	}
	for _, value := range []string{`"/w=="`, `"/g=="`} {
		distinct("[.value | @base64d]", order(value))
	}
}

func TestUnusableKeysAreBadRecords(t *testing.T) {
	for program, cause := range map[string]string{
		`.value.none`: "the id (.value.none) is null", `empty`: "is null", `[.value.x, {y: .value.y}]`: "is null", `.value.cut`: "surrogate", `1, 2`: "more than one result", `.value.n.x`: "expected an object",
	} {
		keyer, err := NewKeyer("id", program, Options{})
		require.NoError(t, err)
		_, err = keyer.Key(t.Context(), order(`{"n":1,"cut":"\ud83d"}`))
		var bad *mapping.BadRecordError
		require.ErrorAs(t, err, &bad, program)
		assert.ErrorContains(t, err, cause)
	}
}

func TestConstantKeyIsRefused(t *testing.T) {
	for _, program := range []string{`true`, `1`, `"id"`} {
		_, err := NewKeyer("id", program, Options{})
		assert.ErrorContains(t, err, "the same for every record")
	}
}

func TestDiscardedStateIsSeen(t *testing.T) {
	for program, want := range map[string]bool{
		`.state.n += 1 | select(.state.n > 2)`:                true,
		`.state = 1 | {value: 2}`:                             true,
		`.state = 1 | if .key then empty end`:                 true,
		`if .key then .state |= 1 | {value} end`:              true,
		`select(.key) | .state = 1`:                           false,
		`.state = 1 | {state, value: 2}`:                      false,
		`.state = 1 | ., (select(.key) | .topic = "audit")`:   false,
		`.state = 1 | .value |= select(.a) | .value = {a: 1}`: false,
		`.state = 1 | {a: 1} as $a | .value = $a`:             false,
		`.state = 1 | if .key then .topic = false end`:        false,
	} {
		mapper, err := New(program, Options{})
		require.NoError(t, err)
		assert.Equal(t, want, mapper.DiscardsState(), program)
	}
}
