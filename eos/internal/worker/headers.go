package worker

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/eosrelay/relay/mapping"
)

const maxCauseBytes = 1024

// causeOf returns why a record is bad, as valid UTF-8 of at most maxCauseBytes.
func causeOf(bad *mapping.BadRecordError) string {
	const ellipsis = "..."
	cause := strings.ToValidUTF8(bad.Error(), "\uFFFD")
	if len(cause) <= maxCauseBytes {
		return cause
	}
	return strings.ToValidUTF8(cause[:maxCauseBytes-len(ellipsis)], "") + ellipsis
}

// deadLetter returns a bad record as it came, with headers that say where from and why. It has no timestamp, so it
// gets the time at which it is written.
func (w *Worker) deadLetter(e *entry) mapping.Record {
	r := e.record
	return mapping.Record{
		Source: r.Source, Topic: w.DeadLetterTopic, Key: r.Key, Value: r.Value,
		Headers: replaceHeaders(r.Headers,
			textHeader("relay.error", causeOf(e.bad)),
			textHeader("relay.error.stage", string(e.bad.Stage)),
			textHeader("relay.error.group", w.Group),
			textHeader("relay.error.topic", r.Source.Topic),
			textHeader("relay.error.partition", strconv.Itoa(int(r.Source.Partition))),
			textHeader("relay.error.offset", strconv.FormatInt(r.Source.Offset, 10)),
			textHeader("relay.error.timestamp", strconv.FormatInt(millisOf(r), 10)),
		),
	}
}

func millisOf(r *mapping.Record) int64 {
	if r.Timestamp.IsZero() {
		return -1
	}
	return r.Timestamp.UnixMilli()
}

// addProvenance marks each output of one record as GROUP/TOPIC/PARTITION/OFFSET/NofM.
func addProvenance(group string, outputs []mapping.Record) {
	for i := range outputs {
		out := &outputs[i]
		out.Headers = replaceHeaders(out.Headers, textHeader("relay.source", fmt.Sprintf("%s/%s/%d/%d/%dof%d",
			group, out.Source.Topic, out.Source.Partition, out.Source.Offset, i+1, len(outputs))))
	}
}

func textHeader(name, value string) mapping.Header {
	return mapping.Header{Key: name, Value: append([]byte{}, value...)}
}

// replaceHeaders returns a copy of headers that ends in fresh, without older entries of those names.
func replaceHeaders(headers []mapping.Header, fresh ...mapping.Header) []mapping.Header {
	result := make([]mapping.Header, 0, len(headers)+len(fresh))
	for _, old := range headers {
		if !slices.ContainsFunc(fresh, func(h mapping.Header) bool { return h.Key == old.Key }) {
			result = append(result, old)
		}
	}
	return append(result, fresh...)
}
