package compiled

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/eosrelay/relay/mapping/internal/lazy"
)

type field struct {
	key, value expr
	name       string // If the key is constant.
}

func (c *compiler) object(o *gojq.Object) (expr, bool) {
	fields, fixed := make([]field, len(o.KeyVals)), true
	for i, kv := range o.KeyVals {
		f, ok := c.field(kv)
		if !ok {
			return expr{}, false
		}
		if key := f.key.constant; key != nil && key.Kind() == lazy.String {
			f.name = c.constants.String(*key)
			fixed = fixed && !slices.ContainsFunc(fields[:i], func(other field) bool { return other.name == f.name })
		} else {
			fixed = false
		}
		fields[i], fixed = f, fixed && f.value.one != nil
	}
	if fixed {
		return c.fixedObject(fields), true
	}

	// Each key and value is a loop around those after it.
	slots := make([][2]int, len(fields))
	e := expr{one: func(m *machine, _ value) value {
		members := m.Members(len(slots))
		for i, slot := range slots {
			members[i] = lazy.Member{Name: m.String(m.slots[slot[0]]), Value: m.slots[slot[1]]}
		}
		return m.Object(members)
	}}
	for i, f := range slices.Backward(fields) {
		slots[i] = [2]int{c.newSlot(), c.newSlot()}
		e = bind(f.key, slots[i][0], bind(f.value, slots[i][1], e))
	}
	return e, true
}

func (c *compiler) field(kv *gojq.ObjectKeyVal) (f field, ok bool) {
	switch name, isVariable := strings.CutPrefix(kv.Key, "$"); {
	case isVariable:
		v := c.term(&gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: kv.Key}})
		if kv.Val == nil {
			return field{key: constant(lazy.Text(name)), value: v}, true
		}
		f.key = v
	case kv.Key != "":
		f.key = constant(lazy.Text(kv.Key))
	case kv.KeyString != nil:
		f.key = c.text(kv.KeyString)
	default:
		f.key = c.query(kv.KeyQuery)
	}
	if kv.Val != nil {
		f.value = c.query(kv.Val)
		return f, true
	}
	if key := f.key.constant; key != nil {
		f.value = fieldOf(identity, c.constants.String(*key))
	} else {
		f.value = binary(identity, f.key, index)
	}
	return f, f.key.one != nil
}

// fixedObject compiles an object whose names are known and differ, and whose values each have one result.
func (c *compiler) fixedObject(fields []field) expr {
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	e := expr{one: func(m *machine, in value) value {
		members := m.Members(len(fields))
		for i := range fields {
			members[i].Name, members[i].Value = fields[i].name, fields[i].value.one(m, in)
		}
		return m.SortedObject(members)
	}}
	if !slices.ContainsFunc(fields, func(f field) bool { return f.value.constant == nil }) {
		c.constants.Try(func(a *lazy.Arena) { e = constant(e.one(&machine{Arena: a}, value{})) })
	}
	return e
}
