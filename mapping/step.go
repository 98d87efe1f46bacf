package mapping

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"slices"
	"sync/atomic"
	"time"
)

// Tombstones says what happens to records whose value is null.
type Tombstones string

// The tombstone policies. The zero value is ForwardTombstones.
const (
	// ForwardTombstones sends them to the target as they are, past the mapper, which may not make any.
	ForwardTombstones Tombstones = "forward"
	// DropTombstones sends them nowhere. The mapper may not make any.
	DropTombstones Tombstones = "drop"
	// MapTombstones hands them to the mapper, and lets it make them.
	MapTombstones Tombstones = "map"
)

// silentRecords is how many records a mapper may drop from the start before that is worth a warning.
const silentRecords = 1000

// lastTimestamp is the latest time that the Kafka client can write: it passes through nanoseconds in an int64.
var lastTimestamp = time.Unix(0, math.MaxInt64)

// Step takes records through a [Mapper] under the rules that hold for every mapper. It is safe for concurrent use.
// Do not copy or change it after the first call.
type Step struct {
	// Mapper makes the outputs. If nil, records are copied.
	Mapper Mapper
	// Target is preset as each record's topic. It may be empty.
	Target string
	// Tombstones is the policy for null values.
	Tombstones Tombstones
	// OwnTopics are the topics that the pipeline reads or keeps for itself. No output may go there.
	OwnTopics []string
	// StateKey turns state on, and DedupeKey deduplication. Either may be nil.
	StateKey, DedupeKey Keyer
	// Lifetimes says when state and ids are forgotten.
	Lifetimes Lifetimes
	// Logger gets a warning if the mapper drops everything. It may be nil.
	Logger *slog.Logger

	gaveResult atomic.Bool
	dropped    atomic.Int64
}

// Result is what comes of one record.
type Result struct {
	// Outputs are to be written. Each has the state as the record leaves it.
	Outputs []Record
	// Changes are to be made to the memory, together with the outputs.
	Changes []Change
}

// Remembers reports whether the step needs a memory.
func (s *Step) Remembers() bool { return s.StateKey != nil || s.DedupeKey != nil }

// Apply returns what comes of r, and changes nothing itself. Now is the partition's clock after r; it and memory
// matter only if the step remembers. Its errors mean the same as those of [Mapper.Map].
func (s *Step) Apply(ctx context.Context, r Record, memory Memory, now Clock) (Result, error) {
	r.Topic, r.Partition, r.State, r.StateOnly = s.Target, nil, nil, false
	if r.Value == nil && s.Tombstones != MapTombstones {
		return s.passTombstone(r)
	}
	seenName, seen, err := s.recall(ctx, s.DedupeKey, SeenPrefix, r, memory, now)
	if err != nil || seen != nil {
		return Result{}, err
	}
	stateName, stored, err := s.recall(ctx, s.StateKey, StatePrefix, r, memory, now)
	if err != nil {
		return Result{}, err
	}
	r.State = stored
	outputs, state, err := s.run(ctx, r)
	if err != nil {
		return Result{}, err
	}

	result := Result{Outputs: outputs}
	if s.DedupeKey != nil {
		result.Changes = append(result.Changes, Change{seenName, Entry{Value: seenValue, Written: now.stamp(&r)}})
	}
	if !bytes.Equal(state, stored) {
		if s.StateKey == nil {
			return Result{}, badf(StageMap, "the mapping sets .state, but state is off; RELAY_STATE_KEY turns it on")
		}
		result.Changes = append(result.Changes, Change{stateName, Entry{Value: state, Written: now.stamp(&r)}})
	}
	return result, nil
}

var seenValue = []byte("true")

func (s *Step) passTombstone(r Record) (Result, error) {
	switch {
	case s.Tombstones == DropTombstones:
		return Result{}, nil
	case s.Target == "":
		return Result{}, badf(StageMap,
			"a tombstone has nowhere to go: set RELAY_TARGET_TOPIC, or RELAY_TOMBSTONES to map or drop")
	}
	if err := CheckTimestamp(r.Timestamp); err != nil {
		return Result{}, err
	}
	return Result{Outputs: []Record{r}}, nil
}

// recall returns the name of r's entry, and its value unless there is none or it has expired.
func (s *Step) recall(
	ctx context.Context, keyer Keyer, prefix string, r Record, memory Memory, now Clock,
) (name string, value []byte, err error) {
	if keyer == nil {
		return "", nil, nil
	}
	key, err := keyer.Key(ctx, r)
	if err != nil {
		return "", nil, err
	}
	name = prefix + key
	entry, err := memory.Get(name)
	if err != nil || s.Lifetimes.Expired(name, entry.Written, now) {
		return name, nil, err
	}
	return name, entry.Value, nil
}

// run returns the outputs to write, and the state that they agree on.
func (s *Step) run(ctx context.Context, r Record) (outputs []Record, state []byte, err error) {
	if s.Mapper == nil {
		return []Record{r}, r.State, CheckTimestamp(r.Timestamp)
	}
	if outputs, err = s.Mapper.Map(ctx, r); err != nil {
		return nil, nil, err
	}
	if len(outputs) > maxResults {
		return nil, nil, &BadRecordError{Stage: StageMap, Err: errTooManyResults}
	}
	s.watchForSilence(len(outputs) > 0)
	if state, err = agreedState(r.State, outputs); err != nil {
		return nil, nil, err
	}
	outputs = slices.DeleteFunc(outputs, func(out Record) bool { return out.StateOnly })
	for i := range outputs {
		outputs[i].Source, outputs[i].State = r.Source, state
	}
	return outputs, state, s.check(outputs)
}

func agreedState(stored []byte, outputs []Record) ([]byte, error) {
	state, changed := stored, false
	for i := range outputs {
		switch theirs := outputs[i].State; {
		case bytes.Equal(theirs, stored):
		case !changed:
			state, changed = theirs, true
		case !bytes.Equal(theirs, state):
			return nil, badf(StageMap,
				"the results change .state in different ways; set it once, before the record is split or fanned out")
		}
	}
	switch {
	case changed && len(state) == 0 || string(state) == "null":
		return nil, nil
	case changed && !json.Valid(state):
		return nil, badf(StageEncode, "the new state is not JSON")
	}
	return state, nil
}

func (s *Step) check(outputs []Record) error {
	size := 0
	for i := range outputs {
		out := &outputs[i]
		if size += out.Size(); size > maxResultBytes {
			return &BadRecordError{Stage: StageEncode, Err: errTooManyBytes}
		}
		if out.Value == nil && s.Tombstones != MapTombstones {
			return badf(StageMap,
				"the mapping made a null value, which deletes its key; if that is meant, set RELAY_TOMBSTONES=map")
		}
		if err := s.checkTopic(out.Topic); err != nil {
			return err
		}
		if err := CheckTimestamp(out.Timestamp); err != nil {
			return err
		}
	}
	return nil
}

func (s *Step) checkTopic(topic string) error {
	switch {
	case topic == "" && s.Target == "":
		return badf(StageMap, "an output has no topic: the mapping set none, and there is no RELAY_TARGET_TOPIC")
	case topic == "":
		return badf(StageMap, "an output has no topic: the mapping left .topic null or empty")
	case topic == s.Target:
		return nil
	case slices.Contains(s.OwnTopics, topic):
		return badf(StageMap, "an output goes to %q, one of this pipeline's own topics", topic)
	case isKafkasOwn(topic):
		return badf(StageMap, "an output goes to %q, one of Kafka's internal topics", topic)
	}
	if err := CheckTopic(topic); err != nil {
		return &BadRecordError{Stage: StageMap, Err: err}
	}
	return nil
}

// CheckTimestamp returns a [*BadRecordError] for a time that cannot be written.
func CheckTimestamp(t time.Time) error {
	if t.After(lastTimestamp) {
		return badf(StageEncode, "the timestamp %d is past the year 2262; it must be in milliseconds", t.UnixMilli())
	}
	return nil
}

func (s *Step) watchForSilence(gaveResult bool) {
	switch {
	case s.gaveResult.Load():
	case gaveResult:
		s.gaveResult.Store(true)
	case s.dropped.Add(1) == silentRecords && s.Logger != nil:
		s.Logger.Warn("the mapping gave no result for its first 1,000 records; to try it: relay tail TOPIC | relay map")
	}
}
