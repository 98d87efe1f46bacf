// Package jq provides a [mapping.Mapper] that runs a jq program over each record's envelope.
package jq

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/itchyny/gojq"
	"golang.org/x/sync/semaphore"

	"github.com/eosrelay/relay/mapping"
)

const (
	timeLimit = 5 * time.Second
	// allTurns is more turns than there are ever records being mapped at once.
	allTurns = 1 << 30
)

var errTooSlow = errors.New("the mapping ran longer than the limit of 5 s, twice")

// Options configures a [Mapper].
type Options struct {
	// Codec gives the formats of values.
	Codec mapping.Codec
	// Vars is all that the program sees as $ENV and env.
	Vars map[string]string
}

// Mapper runs one jq program. It is safe for concurrent use.
type Mapper struct {
	code      *gojq.Code
	codec     mapping.Codec
	timeLimit time.Duration
	turns     *semaphore.Weighted
}

// New compiles program. It refuses one that visibly reads a field which the envelope does not have. A syntax error
// spans several lines, with a caret under the place.
func New(program string, options Options) (*Mapper, error) {
	code, err := compile(program, options.Vars)
	if err != nil {
		return nil, err
	}
	return &Mapper{code: code, codec: options.Codec, timeLimit: timeLimit, turns: semaphore.NewWeighted(allTurns)}, nil
}

func compile(program string, vars map[string]string) (*gojq.Code, error) {
	query, err := gojq.Parse(program)
	if err != nil {
		return nil, explainSyntax(program, err)
	}
	environ := make([]string, 0, len(vars))
	for name, value := range vars {
		environ = append(environ, name+"="+value)
	}
	code, err := gojq.Compile(query, gojq.WithEnvironLoader(func() []string { return environ }))
	if err != nil {
		if strings.HasSuffix(strings.TrimSpace(program), ".jq") {
			err = fmt.Errorf("%w; to read the program from a file, set RELAY_MAPPING_FILE", err)
		}
		return nil, err
	}
	if err := checkReads(query); err != nil {
		return nil, err
	}
	return code, nil
}

// Map implements [mapping.Mapper].
func (m *Mapper) Map(ctx context.Context, r mapping.Record) ([]mapping.Record, error) {
	// One overrun proves nothing: the process may have been frozen, or many partitions may have shared its cores.
	// So the second attempt has the mapper to itself.
	for _, turns := range [...]int64{1, allTurns} {
		outputs, err := m.attempt(ctx, r, turns)
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return outputs, err
		}
	}
	return nil, &mapping.BadRecordError{Stage: mapping.StageMap, Err: errTooSlow}
}

func (m *Mapper) attempt(ctx context.Context, r mapping.Record, turns int64) ([]mapping.Record, error) {
	envelope, err := m.codec.Open(r)
	if err != nil {
		return nil, err
	}
	if err := m.turns.Acquire(ctx, turns); err != nil {
		return nil, err
	}
	defer m.turns.Release(turns)
	ctx, cancel := context.WithTimeout(ctx, m.timeLimit)
	defer cancel()
	if err := run(ctx, m.code, envelope.Fields(), envelope.Add); err != nil {
		return nil, err
	}
	return envelope.Outputs(), nil
}

// run hands each result to yield. A failure of the program is a bad record; the end of ctx is not.
func run(ctx context.Context, code *gojq.Code, input map[string]any, yield func(result any) error) (err error) {
	// A record that makes the evaluator panic would otherwise take down every instance in turn.
	defer func() {
		if cause := recover(); cause != nil {
			err = &mapping.BadRecordError{Stage: mapping.StageMap, Err: fmt.Errorf("jq failed: %v", cause)}
		}
	}()
	results := code.RunWithContext(ctx, input)
	for {
		result, more := results.Next()
		if !more {
			return nil
		}
		if failure, failed := result.(error); failed {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return &mapping.BadRecordError{Stage: mapping.StageMap, Err: explainFailure(failure)}
		}
		if err := yield(result); err != nil {
			return err
		}
	}
}
