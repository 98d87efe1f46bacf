package lazy

import (
	"strings"

	"github.com/eosrelay/relay/mapping/internal/jsonvalue"
)

// Cursor reads a JSON text once, from left to right, and indexes nothing. It gives up on what is not JSON, so use it
// within a [Try]. A copy keeps its place.
type Cursor struct {
	text  string
	next  int
	depth int
}

// NewCursor returns a cursor before the value in data, which must not change afterwards.
func NewCursor(data []byte) Cursor { return Cursor{text: view(jsonvalue.Trim(data))} }

// AtEnd reports whether all has been read.
func (c *Cursor) AtEnd() bool { return c.next == len(c.text) }

// Peek returns the first byte of the next value.
func (c *Cursor) Peek() byte { return at(c.text, c.next) }

// Skip reads any value, and returns its JSON.
func (c *Cursor) Skip() string {
	start := c.next
	c.next = skip(c.text, start, c.depth)
	return c.text[start:c.next]
}

// Text reads a string, and returns its characters.
func (c *Cursor) Text() string {
	Require(c.Peek() == '"')
	end, special := scanString(c.text, c.next+1)
	s := c.text[c.next+1 : end]
	c.next = end + 1
	if special {
		return unescape(s)
	}
	return s
}

// TakeInt reads the next value only if it is a number of plain digits that surely fits.
func (c *Cursor) TakeInt() (n int64, taken bool) {
	const safeDigits = 18
	s, first, sign := c.text, c.next, int64(1)
	if at(s, first) == '-' {
		first, sign = first+1, -1
	}
	i := first
	for ; i < len(s) && s[i]-'0' <= 9; i++ {
		n = n*10 + int64(s[i]-'0')
	}
	if digits := i - first; digits == 0 || digits > safeDigits || digits > 1 && s[first] == '0' || at(s, i) == '.' || at(s, i)|0x20 == 'e' {
		return 0, false
	}
	c.next = i
	return sign * n, true
}

// Enter reads the opening bracket of an array or an object, and reports whether a member follows. Otherwise it reads
// the closing one too.
func (c *Cursor) Enter(closing byte) (more bool) {
	Require(c.Peek()+2 == closing && c.depth < maxDepth)
	c.next = skipSpace(c.text, c.next+1)
	if c.Peek() == closing {
		c.next++
		return false
	}
	c.depth++
	return true
}

// More is [Cursor.Enter] for what comes after a member.
func (c *Cursor) More(closing byte) (more bool) {
	if c.next, more = afterItem(c.text, c.next, closing); !more {
		c.next++
		c.depth--
	}
	return more
}

// Name reads the name of a field, and its colon.
func (c *Cursor) Name() string {
	name, next, special := scanName(c.text, c.next)
	if c.next = next; special {
		return unescape(name)
	}
	return name
}

// TakeLabel reads a name and its colon only if they are spelled just so.
func (c *Cursor) TakeLabel(label string) (taken bool) {
	if taken = strings.HasPrefix(c.text[c.next:], label); taken {
		c.next = skipSpace(c.text, c.next+len(label))
	}
	return taken
}
