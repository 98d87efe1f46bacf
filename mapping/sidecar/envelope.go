package sidecar

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/eosrelay/relay/mapping"
)

func (c *Client) callWithEnvelope(ctx context.Context, call mapping.Call) mapping.Reply {
	envelope, err := c.open(call.Record)
	if err != nil {
		return mapping.Reply{Err: err}
	}
	a, err := c.post(ctx, c.headerFor(&call), envelope.AppendJSON(make([]byte, 0, call.Record.Size()+256), ""), true)
	if err != nil {
		return mapping.Reply{Err: err}
	}
	if !c.holdsResults(a.status) || isBlank(a.body) {
		return mapping.Reply{Err: c.judge(a)}
	}
	reply, err := decode(a.body)
	if err == nil {
		err = envelope.AddReply(reply)
	}
	return replyOf(envelope, err, "; if the app answers with a plain value, set RELAY_APP_BODY=value")
}

// open refuses what no reply could be applied to, since that would look like the app's fault for ever.
func (c *Client) open(r mapping.Record) (*mapping.Envelope, error) {
	if !r.Timestamp.IsZero() && r.Timestamp.UnixMilli() < 0 {
		return nil, &mapping.BadRecordError{Stage: mapping.StageDecode, Err: errors.New("the timestamp is before 1970")}
	}
	return c.options.Codec.Open(r)
}

// replyOf returns the envelope's outputs, unless the reply could not be read or added to it.
func replyOf(envelope *mapping.Envelope, err error, hint string) mapping.Reply {
	if err == nil {
		return mapping.Reply{Outputs: envelope.Outputs()}
	}
	if _, isBad := errors.AsType[*mapping.BadRecordError](err); !isBad {
		err = &mapping.AppError{Err: fmt.Errorf("the app's reply is no valid envelope: %w%s", err, hint)}
	}
	return mapping.Reply{Err: err}
}

func trim(body []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))) }

func isBlank(body []byte) bool { return len(trim(body)) == 0 }

// decode parses a body that is one JSON value. Numbers keep their digits.
func decode(body []byte) (v any, err error) {
	body = trim(body)
	if !utf8.Valid(body) { // encoding/json would silently replace those bytes.
		return nil, errors.New("it is not UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil || decoder.InputOffset() < int64(len(body)) {
		return nil, fmt.Errorf("it is not one JSON value, and begins %.60q", body)
	}
	return v, nil
}
