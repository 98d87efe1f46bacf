package lazy

import (
	"slices"
	"strings"
)

// Member is a field of an object or, without a name, an item of an array.
type Member struct {
	Name  string
	Value Value
}

// node has the members of an array or an object, once they have been asked for.
type node struct {
	text    string // Its JSON, if it was read.
	members []Member
	indexed bool
	sorted  bool // By name, and each name once.
	// isEnvelope says that it is the envelope of the arena's record, but for the changes.
	isEnvelope bool
	changes    []Member
}

// Array returns an array that keeps items.
func (a *Arena) Array(items []Member) Value {
	n := a.newNode()
	n.members, n.indexed = items, true
	return n.as(Array)
}

// Object returns an object that keeps fields, and may reorder them. Of two with one name, the later counts.
func (a *Arena) Object(fields []Member) Value { return a.SortedObject(a.sortFields(fields)) }

// SortedObject is [Arena.Object] for fields that are sorted by name, and have each name once.
func (a *Arena) SortedObject(fields []Member) Value {
	n := a.newNode()
	n.members, n.indexed, n.sorted = fields, true, true
	return n.as(Object)
}

func (a *Arena) sortFields(fields []Member) []Member {
	a.Spend(len(fields) * memberCost)
	slices.SortStableFunc(fields, func(x, y Member) int { return strings.Compare(x.Name, y.Name) })
	kept := 0
	for i := range fields {
		if i+1 == len(fields) || fields[i+1].Name != fields[i].Name {
			fields[kept] = fields[i]
			kept++
		}
	}
	return fields[:kept]
}

// Of returns the items of an array or the fields of an object, sorted by name. Do not change them.
func (a *Arena) Of(v Value) []Member {
	Require(v.kind >= Array)
	n := v.node()
	if !n.indexed {
		a.index(v)
	}
	if v.kind == Object && !n.sorted {
		n.members, n.sorted = a.sortFields(n.members), true
	}
	return n.members
}

// Field returns a field of an object. Null has none.
func (a *Arena) Field(v Value, name string) (field Value, found bool) {
	if v.kind != Object {
		Require(v.kind == Null)
		return Value{}, false
	}
	if v.node().isEnvelope {
		return a.envelopeField(v.node(), name)
	}
	if !v.node().indexed {
		a.index(v)
	}
	const fewFields = 16
	fields := v.node().members
	if len(fields) > fewFields && v.node().sorted {
		if i, found := search(fields, name); found {
			return fields[i].Value, true
		}
		return Value{}, false
	}
	a.Spend(len(fields))
	for i := len(fields) - 1; i >= 0; i-- {
		if sameName(fields[i].Name, name) {
			return fields[i].Value, true
		}
	}
	return Value{}, false
}

// sameName looks at the first bytes before it calls for a comparison.
func sameName(x, y string) bool { return len(x) == len(y) && (x == "" || x[0] == y[0] && x == y) }

func search(fields []Member, name string) (int, bool) {
	low, high := 0, len(fields)
	for low < high {
		if middle := int(uint(low+high) / 2); fields[middle].Name < name {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(fields) && fields[low].Name == name
}

// With returns an object, or null, with one field set.
func (a *Arena) With(v Value, name string, field Value) Value {
	var fields []Member
	if v.kind != Null {
		Require(v.kind == Object)
		if v.node().isEnvelope {
			if _, isField := indexOf(name); isField {
				return a.setInEnvelope(v.node(), name, field)
			}
		}
		fields = a.Of(v)
	}
	i, found := search(fields, name)
	rest := fields[i:]
	if found {
		rest = rest[1:]
	}
	changed := a.Members(i + 1 + len(rest))
	copy(changed, fields[:i])
	changed[i].Name, changed[i].Value = name, field
	copy(changed[i+1:], rest)
	return a.SortedObject(changed)
}

// Without returns an object without a field that it has.
func (a *Arena) Without(v Value, name string) Value {
	fields := a.Of(v)
	i, _ := search(fields, name)
	changed := a.Members(len(fields) - 1)
	copy(changed, fields[:i])
	copy(changed[i:], fields[i+1:])
	return a.SortedObject(changed)
}
