// Package lazy holds JSON as the text that it came in, and indexes only the parts that are looked at.
//
// It is a fast path, and handles only what is usual. On anything else (an error, a huge number, too much work) it gives
// up, and the caller does the same job again in the general way. So it words no error, and may give up at will, but
// what it does finish must agree with that way.
package lazy

import (
	"context"
	"sync"

	"github.com/eosrelay/relay/mapping"
	"github.com/eosrelay/relay/mapping/internal/room"
)

// budget bounds the work of one [Try], roughly in bytes that are made or read again, and so its time and memory.
const budget = 64 << 20

// mostBytes is what a [Try] can hold when its budget is spent, since its slices grow by doubling.
const mostBytes = 2 * budget

// A [Try] may spend freeBytes, and freeCopies times the size of its record, before it has to wait for [room].
const freeBytes, freeCopies = 2 << 20, 4

const (
	memberCost = 64
	// keptMembers and keptBytes bound what an arena keeps for its next use.
	keptMembers, keptBytes = 4096, 1 << 20
)

// Arena has the memory of some values. They last until the [Try] that it belongs to returns.
type Arena struct {
	// Stack is for the user of the arena.
	Stack []Value
	// Decimal makes numbers compare by their exact digits, until the [Try] returns.
	Decimal bool

	// These are the envelope's. The functions of its fields would move a record on the stack to the heap.
	record mapping.Record
	codec  mapping.Codec
	shown  parts

	members []Member
	nodes   []node
	scratch []byte
	spent   int
	free    int // What may be spent without room. It is 0 in an arena that lasts, which never takes any.
	hasRoom bool
}

type gaveUp struct{}

// GiveUp ends the [Try] that is under way.
func GiveUp() { panic(gaveUp{}) }

// Require gives up unless ok.
func Require(ok bool) {
	if !ok {
		GiveUp()
	}
}

var arenas = sync.Pool{New: func() any { return new(Arena) }}

// Try reports whether work finished without giving up.
func Try(work func(*Arena)) (finished bool) {
	a, _ := arenas.Get().(*Arena)
	a.free, a.Decimal = freeBytes, false
	finished = a.Try(work)
	if a.hasRoom {
		room.Return(mostBytes)
		a.hasRoom = false
	}
	if cap(a.members) <= keptMembers && cap(a.Stack) <= keptMembers && cap(a.scratch) <= keptBytes {
		clear(a.members)
		clear(a.nodes)
		a.Stack, a.members, a.nodes, a.spent = a.Stack[:0], a.members[:0], a.nodes[:0], 0
		a.record, a.shown = mapping.Record{}, parts{}
		arenas.Put(a)
	}
	return finished
}

// Try is [Try] on an arena whose values are to last. Those that have no part made by [Arena.Parse] can be shared.
func (a *Arena) Try(work func(*Arena)) (finished bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != (gaveUp{}) {
			panic(cause)
		}
	}()
	work(a)
	return true
}

// Spend accounts for work, and gives up if there has been too much.
func (a *Arena) Spend(bytes int) {
	if a.spent += bytes; a.spent > a.free {
		a.takeRoom()
	}
}

func (a *Arena) takeRoom() {
	Require(a.spent <= budget)
	if a.free > 0 {
		Require(room.Take(context.Background(), mostBytes) == nil)
		a.free, a.hasRoom = budget, true
	}
}

// Members returns room for so many members, which must all be set.
func (a *Arena) Members(n int) []Member {
	a.Spend(n * memberCost)
	start := len(a.members)
	if start+n > cap(a.members) {
		a.members, start = make([]Member, 0, max(2*cap(a.members), n, 32)), 0
	}
	a.members = a.members[:start+n]
	return a.members[start : start+n : start+n]
}

func (a *Arena) newNode() *node {
	if len(a.nodes) == cap(a.nodes) {
		a.nodes = make([]node, 0, min(max(2*cap(a.nodes), 16), keptMembers))
	}
	a.nodes = a.nodes[:len(a.nodes)+1]
	return &a.nodes[len(a.nodes)-1]
}
