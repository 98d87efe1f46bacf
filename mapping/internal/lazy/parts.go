package lazy

import (
	"slices"
	"strings"

	"github.com/eosrelay/relay/mapping"
)

// Most mappings look at one or two parts of the envelope. So a part is made when it is first looked at, and an envelope
// in which something has been set holds only those changes.

// fields are sorted by name, as an object's members are.
var fields = func() [fieldCount]mapping.Field {
	declared := mapping.EnvelopeFields()
	if len(declared) != fieldCount {
		panic("fieldCount is not the number of the envelope's fields")
	}
	return [fieldCount]mapping.Field(sortedByName(declared))
}()

// fieldCount is a constant so that parts stay on the stack.
const fieldCount = 11

// partIndex is an index into fields.
type partIndex uint8

// parts has a value for some of the fields.
type parts struct {
	values  [fieldCount]Value
	present uint16 // A bit for each index.
}

const allParts = 1<<fieldCount - 1

func (p *parts) has(i partIndex) bool { return p.present&(1<<i) != 0 }

func (p *parts) set(i partIndex, v Value) { p.values[i], p.present = v, p.present|1<<i }

// The indexes of the fields that have rules of their own.
var (
	sourceAt, topicAt, keyAt    = mustIndex("source"), mustIndex("topic"), mustIndex("key")
	headersAt, valueAt, stateAt = mustIndex("headers"), mustIndex("value"), mustIndex("state")
	timerAt, windowAt, tableAt  = mustIndex("timer"), mustIndex("window"), mustIndex("table")
)

// settableParts are the fields that declare how an output takes them.
var settableParts = func() (indexes []partIndex) {
	for i, f := range fields {
		if f.SetText != nil || f.SetNumber != nil {
			indexes = append(indexes, partIndex(i))
		}
	}
	return indexes
}()

func sortedByName(declared []mapping.Field) []mapping.Field {
	sorted := slices.SortedFunc(slices.Values(declared), func(a, b mapping.Field) int { return strings.Compare(a.Name, b.Name) })
	for i := range sorted {
		sorted[i].Parts = sortedByName(sorted[i].Parts)
	}
	return sorted
}

func mustIndex(name string) partIndex {
	i, isField := searchFields(name)
	Require(isField)
	return i
}

func searchFields(name string) (_ partIndex, isField bool) {
	for i := range fields {
		if fields[i].Name == name {
			return partIndex(i), true
		}
	}
	return 0, false
}

func indexOf(name string) (_ partIndex, isField bool) {
	switch name {
	case "value":
		return valueAt, true
	case "state":
		return stateAt, true
	}
	return searchFields(name)
}

// envelopeWith returns the envelope of the arena's record with some of its fields set, each at most once.
func (a *Arena) envelopeWith(changes []Member) Value {
	n := a.newNode()
	n.isEnvelope, n.changes = true, changes
	return n.as(Object)
}

// setInEnvelope is [Arena.With] for a name that is a field's.
func (a *Arena) setInEnvelope(envelope *node, name string, v Value) Value {
	changes, n := a.Members(len(envelope.changes)+1), 0
	for i := range envelope.changes {
		if old := &envelope.changes[i]; !sameName(old.Name, name) {
			changes[n].Name, changes[n].Value = old.Name, old.Value
			n++
		}
	}
	changes[n].Name, changes[n].Value = name, v
	return a.envelopeWith(changes[:n+1])
}

// envelopeField is [Arena.Field] for an envelope.
func (a *Arena) envelopeField(envelope *node, name string) (v Value, found bool) {
	for i := range envelope.changes {
		if sameName(envelope.changes[i].Name, name) {
			return envelope.changes[i].Value, true
		}
	}
	i, isField := indexOf(name)
	if !isField {
		return Value{}, false
	}
	v = a.shownPart(i)
	return v, v.kind != Null || a.showsNull(&fields[i])
}

// shownPart returns a part as the record has it, or null if its envelope has no such field.
func (a *Arena) shownPart(i partIndex) Value {
	if !a.shown.has(i) {
		a.shown.set(i, a.show(&fields[i]))
	}
	return a.shown.values[i]
}

func (a *Arena) showsNull(f *mapping.Field) bool { return !f.Optional && f.In(&a.record) }

func (a *Arena) show(f *mapping.Field) (v Value) {
	switch r := &a.record; {
	case !f.In(r):
	case f.Number != nil:
		if number, ok := f.Number(r); ok {
			v = Int(number)
		}
	case f.Data != nil:
		v = a.decode(f.Data(a.codec, r))
	case f.False != nil && f.False(r):
		v = Bool(false)
	case f.Text != nil:
		if text, ok := f.Text(r); ok {
			v = Text(text)
		}
	case f.Headers != nil:
		v = a.showHeaders(f.Headers(r))
	default:
		members := a.Members(len(f.Parts))[:0]
		for i := range f.Parts {
			if part := a.show(&f.Parts[i]); part.kind != Null || a.showsNull(&f.Parts[i]) {
				members = append(members, Member{f.Parts[i].Name, part})
			}
		}
		v = a.SortedObject(members)
	}
	return v
}

// indexEnvelope gives an envelope all its members.
func (a *Arena) indexEnvelope(envelope *node) {
	members := a.Members(fieldCount)[:0]
	for i := range fields {
		if v, found := a.envelopeField(envelope, fields[i].Name); found {
			members = append(members, Member{fields[i].Name, v})
		}
	}
	envelope.members, envelope.indexed, envelope.sorted = members, true, true
}
