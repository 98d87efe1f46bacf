package mapping

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/itchyny/gojq"
)

// AppendJSON appends the envelope as an app gets it. A JSON value keeps its bytes. The idempotency key, unless it is
// empty, becomes a field of the source.
func (e *Envelope) AppendJSON(dst []byte, idempotencyKey string) []byte {
	r := &e.record
	dst = appendValue(append(dst, `{"source":{"topic":`...), r.Source.Topic)
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(r.Source.Partition), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), r.Source.Offset, 10)
	if idempotencyKey != "" {
		dst = appendValue(append(dst, `,"idempotency_key":`...), idempotencyKey)
	}
	dst = append(dst, '}')
	for _, name := range [...]string{"topic", "partition", "key", "headers", "timestamp", "value", "state"} {
		v, present := e.fields[name]
		if !present {
			continue
		}
		dst = append(append(append(dst, `,"`...), name...), `":`...)
		switch {
		case name == "value" && r.Value != nil && e.codec.source() == JSON:
			dst = append(dst, trimJSON(r.Value)...)
		case name == "state" && r.State != nil:
			dst = append(dst, r.State...)
		default:
			dst = appendValue(dst, v)
		}
	}
	return append(dst, '}')
}

func appendValue(dst []byte, v any) []byte {
	text, _ := gojq.Marshal(v) // It fails on no type that an envelope has.
	return append(dst, text...)
}

// AddReply takes an app's reply: an envelope or an array of them, decoded with numbers as json.Number. Each is a
// patch. A reply that is past a limit gives a [*BadRecordError]; any other error says that it is no valid reply.
func (e *Envelope) AddReply(reply any) error {
	results, isArray := reply.([]any)
	if !isArray {
		results = []any{reply}
	}
	for _, result := range results {
		patch, err := e.patchOf(result)
		if err != nil {
			return err
		}
		if bad, failed := errors.AsType[*BadRecordError](e.Add(patch)); failed {
			if _, pastLimit := errors.AsType[limitError](bad); pastLimit {
				return &BadRecordError{Stage: StageApp, Err: bad.Err}
			}
			return bad.Err
		}
	}
	return nil
}

// patchOf takes the source out of a reply, where it is the record's own.
func (e *Envelope) patchOf(result any) (map[string]any, error) {
	fields, ok := result.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("it is %s", describe(result))
	}
	if name, found := strangeField(fields); found {
		return nil, fmt.Errorf("it has the field %s", gojq.Preview(name))
	}
	if given := fields["source"]; given != nil {
		source, isObject := given.(map[string]any)
		own := e.record.Source
		for name, want := range map[string]any{"topic": own.Topic, "partition": int(own.Partition), "offset": int(own.Offset)} {
			if got := source[name]; !isObject || got != nil && gojq.Compare(got, want) != 0 {
				return nil, errors.New("its source is not that of the request")
			}
		}
	}
	delete(fields, "source")
	return fields, nil
}
