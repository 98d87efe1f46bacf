package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/eosrelay/relay/mapping"
)

const (
	simTarget      = "target"
	simDeadLetters = "dead-letters"
	simNowhere     = "nowhere"
)

// simLog is a source partition. A record's value says what the mapper does with it.
type simLog struct {
	records []mapping.Record
	end     int64
}

func newSimLog(random *rand.Rand) (log simLog) {
	kinds := strings.Fields("copy copy copy copy copy copy split split filter bad large lost")
	for range 20 + random.IntN(40) {
		log.records = append(log.records, mapping.Record{
			Source: mapping.Position{Topic: "source", Offset: log.end}, Value: []byte(kinds[random.IntN(len(kinds))]),
		})
		log.end += 1 + int64(random.IntN(5)/4) // Some offsets are markers.
	}
	return log
}

// simMapper implements mapping.Mapper.
type simMapper struct{ *simKafka }

func (m simMapper) Map(_ context.Context, r mapping.Record) ([]mapping.Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fault("mapper outage", 60) {
		return nil, errSimFault
	}
	kind := string(r.Value)
	r.Value = fmt.Appendf(nil, "%-20d", r.Source.Offset)
	second := r
	switch kind {
	case "copy":
		return []mapping.Record{r}, nil
	case "filter":
		return nil, nil
	case "bad":
		return nil, &mapping.BadRecordError{Stage: mapping.StageMap, Err: errors.New("bad")}
	case "large":
		second.Value = make([]byte, simBatchLimit+1)
	case "lost":
		second.Topic = simNowhere
	}
	return []mapping.Record{r, second}, nil
}

// expected returns what must be committed, in order, as "topic@source offset".
func (l simLog) expected() (outputs []string) {
	for _, r := range l.records {
		topics := map[string][]string{
			"copy": {simTarget}, "split": {simTarget, simTarget},
			"bad": {simDeadLetters}, "large": {simDeadLetters}, "lost": {simDeadLetters},
		}[string(r.Value)]
		for _, topic := range topics {
			outputs = append(outputs, fmt.Sprintf("%s@%d", topic, r.Source.Offset))
		}
	}
	return outputs
}

func describeOutputs(records []mapping.Record) (outputs []string) {
	for _, r := range records {
		outputs = append(outputs, fmt.Sprintf("%s@%d", r.Topic, r.Source.Offset))
	}
	return outputs
}
