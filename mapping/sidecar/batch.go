package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/eosrelay/relay/mapping"
)

func (c *Client) callBatch(ctx context.Context, calls []mapping.Call) []mapping.Reply {
	var (
		replies   = make([]mapping.Reply, len(calls))
		envelopes []*mapping.Envelope
		places    []int // Of each envelope's reply.
		body      = []byte{'['}
	)
	for i := range calls {
		envelope, err := c.open(calls[i].Record)
		if replies[i].Err = err; err == nil {
			envelopes, places = append(envelopes, envelope), append(places, i)
			body = append(envelope.AppendJSON(body, calls[i].IdempotencyKey), ',')
		}
	}
	if envelopes == nil {
		return replies
	}
	body[len(body)-1] = ']'

	results, err := c.postBatch(ctx, body, len(envelopes))
	for i, place := range places {
		if replies[place].Err = err; results != nil {
			replies[place] = c.takeResult(envelopes[i], results[i])
		}
	}
	return replies
}

// postBatch returns a result for each envelope, or else nil and what the answer means for all of them.
func (c *Client) postBatch(ctx context.Context, body []byte, envelopes int) ([]any, error) {
	a, err := c.post(ctx, c.header, body, true)
	if err != nil {
		return nil, err
	}
	if !c.holdsResults(a.status) || isBlank(a.body) {
		err := c.judge(a)
		outage, isOutage := errors.AsType[*mapping.AppError](err)
		switch {
		case envelopes == 1 || a.status/100 == 2:
		case isOutage:
			outage.Split, outage.Crashed = outage.Crashed, false
		default: // G5: "rejected" or "done already" may be true of one record alone.
			err = &mapping.AppError{Err: errors.New(a.describe(outageQuote)), Split: true, Answered: true}
		}
		return nil, err
	}
	reply, err := decode(a.body)
	results, isArray := reply.([]any)
	switch {
	case err != nil:
	case !isArray:
		err = errors.New("it is not an array")
	case len(results) != envelopes:
		err = fmt.Errorf("it has %d results for %d envelopes", len(results), envelopes)
	default:
		return results, nil
	}
	return nil, &mapping.AppError{Err: fmt.Errorf("the app's reply to a batch is not valid: %w", err), Split: true}
}

func (c *Client) takeResult(envelope *mapping.Envelope, result any) mapping.Reply {
	fields, _ := result.(map[string]any)
	_, hasStatus := fields["status"]
	_, hasError := fields["error"]
	switch {
	case result == nil:
		return mapping.Reply{}
	case !hasStatus && !hasError:
		return replyOf(envelope, envelope.AddReply(result), "")
	}
	a, err := answerOf(fields)
	if err != nil {
		return replyOf(envelope, err, "")
	}
	return mapping.Reply{Err: c.judge(a)}
}

// answerOf reads a result that stands for an HTTP response. It is strict, since an app that answers with plain
// values may have a status among their fields.
func answerOf(fields map[string]any) (answer, error) {
	number, _ := fields["status"].(json.Number)
	status, err := number.Int64()
	text, isText := fields["error"].(string)
	if err != nil || status < http.StatusOK || status > 599 {
		return answer{}, errors.New(`a result with "status" or "error" needs an HTTP status, such as 422`)
	}
	for name, value := range fields {
		if name != "status" && value != nil && (name != "error" || !isText) {
			return answer{}, errors.New(`a result with "status" can have nothing else but a string in "error"`)
		}
	}
	return answer{status: int(status), body: []byte(text)}, nil
}
