package mapping

import (
	"context"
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
	// Logger gets a warning if the mapper drops everything. It may be nil.
	Logger *slog.Logger

	gaveResult atomic.Bool
	dropped    atomic.Int64
}

// Apply returns the outputs of r. Its errors mean the same as those of [Mapper.Map].
func (s *Step) Apply(ctx context.Context, r Record) ([]Record, error) {
	r.Topic, r.Partition = s.Target, nil
	bypass := r.Value == nil && s.Tombstones != MapTombstones
	switch {
	case bypass && s.Tombstones == DropTombstones:
		return nil, nil
	case bypass && s.Target == "":
		return nil, badf(StageMap,
			"a tombstone has nowhere to go: set RELAY_TARGET_TOPIC, or RELAY_TOMBSTONES to map or drop")
	case bypass || s.Mapper == nil:
		if err := CheckTimestamp(r.Timestamp); err != nil {
			return nil, err
		}
		return []Record{r}, nil
	}

	outputs, err := s.Mapper.Map(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := s.check(outputs); err != nil {
		return nil, err
	}
	for i := range outputs {
		outputs[i].Source = r.Source
	}
	s.watchForSilence(len(outputs) > 0)
	return outputs, nil
}

func (s *Step) check(outputs []Record) error {
	if len(outputs) > maxResults {
		return &BadRecordError{Stage: StageMap, Err: errTooManyResults}
	}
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
