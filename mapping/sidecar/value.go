package sidecar

import (
	"context"
	"fmt"

	"github.com/eosrelay/relay/mapping"
)

func (c *Client) callWithValue(ctx context.Context, call mapping.Call) mapping.Reply {
	r, codec, header := call.Record, c.options.Codec, c.headerFor(&call)
	if _, err := codec.Open(r); err != nil {
		return mapping.Reply{Err: err}
	}
	if err := addRecord(header, &r); err != nil {
		return mapping.Reply{Err: err}
	}
	wanted := r.Topic != "" || !c.options.NoTarget
	a, err := c.post(ctx, header, r.Value, wanted)
	if err != nil {
		return mapping.Reply{Err: err}
	}
	if !wanted || !c.holdsResults(a.status) || len(a.body) == 0 || codec.Target == mapping.JSON && isBlank(a.body) {
		return mapping.Reply{Err: c.judge(a)}
	}
	r.Value = a.body
	if _, err := (mapping.Codec{Source: codec.Target}).Open(r); err != nil {
		// Not wrapped: the reply is at fault, and the record is not bad.
		return mapping.Reply{Err: &mapping.AppError{Err: fmt.Errorf(
			"the app's reply cannot be written: %s; RELAY_TARGET_FORMAT=text takes any reply", err.Error())}}
	}
	return mapping.Reply{Outputs: []mapping.Record{r}}
}
