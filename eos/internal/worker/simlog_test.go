package worker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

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
	// stateful counts the records of each key, and drops those whose header has been seen.
	stateful bool
}

func newSimLog(random *rand.Rand) (log simLog) {
	log.stateful = random.IntN(2) == 0
	kinds := strings.Fields("copy copy copy copy copy copy split split filter bad large lost reset")
	for range 20 + random.IntN(40) {
		log.records = append(log.records, mapping.Record{
			Source: mapping.Position{Topic: "source", Offset: log.end}, Value: []byte(kinds[random.IntN(len(kinds))]),
			Key: []byte{'a' + byte(random.IntN(4))}, Timestamp: time.UnixMilli(1 + log.end),
			Headers: []mapping.Header{{Value: []byte(strconv.Itoa(random.IntN(30)))}},
		})
		log.end += 1 + int64(random.IntN(5)/4) // Some offsets are markers.
	}
	return log
}

// simMapper implements mapping.Mapper.
type simMapper struct {
	*simKafka
	stateful bool
}

func (m simMapper) Map(_ context.Context, r mapping.Record) ([]mapping.Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fault("mapper outage", 60) {
		return nil, errSimFault
	}
	kind := string(r.Value)
	count, _ := strconv.Atoi(string(r.State)) // No state is 0.
	r.Value = fmt.Appendf(nil, "%-20d", count)
	if m.stateful {
		r.State = []byte(strconv.Itoa(count + 1))
	}
	second := r
	switch kind {
	case "copy":
		return []mapping.Record{r}, nil
	case "reset":
		return []mapping.Record{{StateOnly: true}}, nil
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

const (
	simStateTTL     = 25 // Milliseconds of record time, which here are offsets.
	simDedupeWindow = 10
)

// expected returns what must be committed, in order, worked out without the code under test.
func (l simLog) expected() (outputs []string) {
	counts, written, seen := map[string]int{}, map[string]int64{}, map[string]int64{}
	for _, r := range l.records {
		key, id, kind, now := string(r.Key), string(r.Headers[0].Value), string(r.Value), r.Source.Offset
		if at, ok := seen[id]; ok && now-at <= simDedupeWindow {
			continue
		}
		if now-written[key] > simStateTTL {
			delete(counts, key)
		}
		if kind == "bad" || kind == "large" || kind == "lost" {
			outputs = append(outputs, fmt.Sprintf("%s@%d %s", simDeadLetters, now, kind))
			continue
		}
		for range map[string]int{"copy": 1, "split": 2}[kind] {
			outputs = append(outputs, fmt.Sprintf("%s@%d %d", simTarget, now, counts[key]))
		}
		if !l.stateful {
			continue
		}
		seen[id] = now
		if kind == "reset" {
			delete(counts, key)
		} else if kind != "filter" {
			counts[key], written[key] = counts[key]+1, now
		}
	}
	return outputs
}

func describeOutputs(records []mapping.Record) (outputs []string) {
	for _, r := range records {
		outputs = append(outputs, strings.TrimSpace(fmt.Sprintf("%s@%d %s", r.Topic, r.Source.Offset, r.Value)))
	}
	return outputs
}
