package lazy

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/eosrelay/relay/mapping"
	"github.com/eosrelay/relay/mapping/internal/jsonvalue"
)

// An envelope gives up below the limits of [mapping.Envelope], which then decides.
const maxResults, maxResultBytes = 10_000, 32 << 20

// Envelope is the fast twin of [mapping.Envelope], and follows its rules.
type Envelope struct {
	// Root is the envelope as a mapping gets it.
	Root Value
	// Outputs are made from the results so far. They outlast the arena.
	Outputs []mapping.Record

	arena *Arena

	state     Value // That of the latest result, or else the stored one.
	stateText []byte
	bytes     int
}

// Open makes e the envelope of r, and checks what r has in JSON. An arena has room for one envelope.
func (e *Envelope) Open(a *Arena, codec mapping.Codec, r *mapping.Record) {
	codec.Source = cmp.Or(codec.Source, mapping.JSON)
	codec.Target = cmp.Or(codec.Target, codec.Source)
	e.arena, a.codec, a.record = a, codec, *r
	if !a.hasRoom {
		a.free = min(a.free+freeCopies*(len(r.Value)+len(r.State)), budget)
	}
	e.Root = a.envelopeWith(nil)
	e.state, e.stateText = a.shownPart(stateAt), r.State
	a.shownPart(valueAt)
	if codec.JSONKeys {
		a.shownPart(keyAt)
	}
}

func (a *Arena) decode(data []byte, format mapping.Format) Value {
	switch {
	case data == nil:
		return Value{}
	case format == mapping.JSON:
		return a.Parse(data)
	case format == mapping.Text && utf8.Valid(data):
		return Text(view(data))
	}
	Require(format == mapping.Text || format == mapping.Bytes)
	return a.With(Value{}, jsonvalue.Base64Field, Text(base64.StdEncoding.EncodeToString(data)))
}

// encode reverses decode. Outside JSON, what is neither a string nor bytes becomes its compact text.
func (a *Arena) encode(v Value, format mapping.Format, style Style) []byte {
	switch {
	case v.kind == Null:
		return nil
	case format == mapping.JSON:
		return bytes.Clone(a.Encode(v, style))
	}
	Require(format == mapping.Text || format == mapping.Bytes)
	switch v.kind {
	case String:
		return append([]byte{}, a.String(v)...)
	case Object:
		if fields := a.Of(v); len(fields) == 1 && fields[0].Name == jsonvalue.Base64Field {
			data, err := base64.StdEncoding.AppendDecode([]byte{}, []byte(a.String(fields[0].Value)))
			Require(err == nil)
			return data
		}
	default:
	}
	return bytes.Clone(a.Encode(v, Canonical))
}

// Add takes one result of a mapping. One that has a source is the whole record, and any other a patch.
func (e *Envelope) Add(result Value) {
	var given parts
	e.split(result, &given)
	if given.has(sourceAt) {
		Require(e.arena.unchanged(given.values[sourceAt], e.arena.shownPart(sourceAt)))
		if !result.node().isEnvelope {
			Require(given.has(valueAt))
			given.present = allParts // What it lacks is null.
		}
	}
	e.add(&given)
}

// AddReply takes one envelope of an app's reply, which is always a patch.
func (e *Envelope) AddReply(result Value) {
	var given parts
	e.split(result, &given)
	if source := given.values[sourceAt]; source.kind != Null {
		for _, own := range e.arena.Of(e.arena.shownPart(sourceAt)) {
			theirs, _ := e.arena.Field(source, own.Name)
			Require(theirs.kind == Null || e.arena.Compare(theirs, own.Value) == 0)
		}
	}
	e.add(&given)
}

// split sets the parts that a result has or, if it is the envelope itself, those that were set in it.
func (e *Envelope) split(result Value, given *parts) {
	Require(result.kind == Object)
	a, members := e.arena, result.node().changes
	if !result.node().isEnvelope {
		if !result.node().indexed {
			a.index(result)
		}
		members = result.node().members // Sorting them would cost more than finding each.
	}
	a.Spend(len(members))
	for n := range members {
		i, isField := indexOf(members[n].Name)
		Require(isField && fields[i].In(&a.record))
		given.set(i, members[n].Value)
	}
	Require(!given.has(windowAt) || a.Compare(given.values[windowAt], a.shownPart(windowAt)) == 0)
}

// partOf returns a part as a result leaves it.
func (e *Envelope) partOf(given *parts, i partIndex) Value {
	if given.has(i) {
		return given.values[i]
	}
	return e.arena.shownPart(i)
}

func (e *Envelope) add(given *parts) {
	a, r := e.arena, &e.arena.record
	if state := e.partOf(given, stateAt); !a.unchanged(state, e.state) {
		e.state, e.stateText = state, a.encode(state, mapping.JSON, Canonical)
	}
	if e.Outputs == nil {
		e.Outputs = make([]mapping.Record, 1)
	} else {
		e.Outputs = append(e.Outputs, mapping.Record{})
	}
	out := &e.Outputs[len(e.Outputs)-1]
	out.Source, out.State = r.Source, e.stateText
	out.StateOnly = (given.has(topicAt) || r.StateOnly) && e.partOf(given, topicAt).kind == False
	if r.Moment != nil {
		if timer := e.partOf(given, timerAt); timer.kind != Null {
			out.Timer = a.dueOf(timer)
		}
	}
	if !out.StateOnly || e.partOf(given, tableAt).Truthy() {
		e.take(out, given)
	}
	e.bytes += out.Size() + len(out.State)
	if len(e.Outputs) > 1 && e.bytes > a.free && !a.hasRoom {
		a.takeRoom() // Texts that are merely copied into outputs have not been spent.
	}
	Require(len(e.Outputs) <= maxResults && e.bytes <= maxResultBytes)
}

func (a *Arena) dueOf(timer Value) (due mapping.Clock) {
	var err error
	if timer.kind == String {
		due, err = a.record.Moment.DueFrom(a.String(timer))
	} else {
		_, millis, _ := timer.Number()
		due, err = a.record.Moment.DueAt(millis)
	}
	Require(err == nil)
	return due
}

// take sets everything in out but its source, state and timer.
func (e *Envelope) take(out *mapping.Record, given *parts) {
	a, r := e.arena, &e.arena.record
	for _, i := range settableParts {
		if given.has(i) {
			a.setPart(out, &fields[i], given.values[i])
		} else {
			keepPart(out, &fields[i], r)
		}
	}
	out.Key, out.Value, out.Headers = r.Key, r.Value, r.Headers
	if given.has(keyAt) {
		if key, shown := given.values[keyAt], a.shownPart(keyAt); key != shown && (!a.codec.JSONKeys || !a.unchanged(key, shown)) {
			out.Key = a.encode(key, a.codec.Keys(), Canonical)
		}
	}
	if given.has(headersAt) {
		out.Headers = a.takeHeaders(given.values[headersAt], r.Headers, a.shownPart(headersAt))
	}
	if value := e.partOf(given, valueAt); a.codec.Source != a.codec.Target || !a.unchanged(value, a.shownPart(valueAt)) {
		out.Value = a.encode(value, a.codec.Target, AsRead)
	}
}

func (a *Arena) setPart(out *mapping.Record, f *mapping.Field, v Value) {
	switch {
	case f.SetText != nil && v.Truthy():
		text, _ := f.Text(&a.record)
		if given := a.String(v); given != text {
			text = strings.Clone(given) // It may be a part of the whole value.
		}
		f.SetText(out, text)
	case f.SetNumber != nil && v.kind != Null:
		_, number, _ := v.Number()
		setNumber(out, f, number)
	}
}

// keepPart is setPart for what the envelope of r shows.
func keepPart(out *mapping.Record, f *mapping.Field, r *mapping.Record) {
	switch {
	case !f.In(r) || f.False != nil && f.False(r):
	case f.SetText != nil:
		text, _ := f.Text(r)
		f.SetText(out, text)
	default:
		if n, ok := f.Number(r); ok {
			setNumber(out, f, float64(n))
		}
	}
}

func setNumber(out *mapping.Record, f *mapping.Field, number float64) {
	Require(math.Abs(number) < 1<<53 && f.SetNumber(out, number, int64(number)))
}
