package lazy

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"

	"github.com/eosrelay/relay/mapping/internal/jsonvalue"
)

// maxDepth is far below the relay's limit, so that no value that is built from parts can pass that unnoticed.
const maxDepth = 200

// view returns bytes that nobody changes as a string.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Valid reports whether [Arena.Parse] takes data as one JSON value. False may also mean that it is nested deeply.
func Valid(data []byte) bool {
	s := view(jsonvalue.Trim(data))
	return Try(func(*Arena) { Require(skip(s, 0, 0) == len(s)) })
}

// Parse checks all of data, which must not change afterwards, and indexes its first level.
func (a *Arena) Parse(data []byte) (v Value) {
	s, end := view(jsonvalue.Trim(data)), 0
	if c := at(s, 0); c == '{' || c == '[' {
		v = a.container(s)
		end = a.index(v)
	} else {
		end = a.read(&v, s, 0)
	}
	Require(end == len(s))
	return v
}

func (a *Arena) container(text string) Value {
	n := a.newNode()
	n.text = text
	if text[0] == '{' {
		return n.as(Object)
	}
	return n.as(Array)
}

// index finds the members of an array or an object, and returns where its text ends.
func (a *Arena) index(v Value) int {
	if n := v.node(); n.isEnvelope {
		a.indexEnvelope(n)
		return 0
	}
	s, first := v.node().text, len(a.members)
	closing := s[0] + 2 // As ASCII has it, for both kinds of bracket.
	a.Spend(len(s) / 4)
	i := skipSpace(s, 1)
	for more := at(s, i) != closing; more; {
		a.Spend(memberCost)
		a.members = append(a.members, Member{})
		member := &a.members[len(a.members)-1]
		if v.kind == Object {
			var special bool
			if member.Name, i, special = scanName(s, i); special {
				member.Name = unescape(member.Name)
			}
		}
		i, more = afterItem(s, a.read(&member.Value, s, i), closing)
	}
	v.node().members, v.node().indexed = a.members[first:len(a.members):len(a.members)], true
	return i + 1
}

// read sets v to the value that begins at i, and returns where that ends.
func (a *Arena) read(v *Value, s string, i int) (end int) {
	c := at(s, i)
	if c == '"' {
		end, special := scanString(s, i+1)
		*v = textual(String, written, s[i+1:end])
		if special {
			v.form = escaped
		}
		return end + 1
	}
	if c <= '9' {
		end = skipNumber(s, i)
		*v = textual(Number, written, s[i:end])
		return end
	}
	end = skip(s, i, 1)
	switch c {
	case '{', '[':
		*v = a.container(s[i:end])
	case 't':
		v.kind = True
	case 'f':
		v.kind = False
	}
	return end
}

// skip checks the value that begins at i, and returns where it ends.
func skip(s string, i, depth int) int {
	switch c := at(s, i); c {
	case '"':
		end, _ := scanString(s, i+1)
		return end + 1
	case '{', '[':
		Require(depth < maxDepth)
		i = skipSpace(s, i+1)
		for more := at(s, i) != c+2; more; {
			if c == '{' {
				_, i, _ = scanName(s, i)
			}
			i, more = afterItem(s, skip(s, i, depth+1), c+2)
		}
		return i + 1
	case 't':
		return skipWord(s, i, "true")
	case 'f':
		return skipWord(s, i, "false")
	case 'n':
		return skipWord(s, i, "null")
	}
	return skipNumber(s, i)
}

// at returns 0, which JSON has nowhere, past the end.
func at(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func skipSpace(s string, i int) int {
	for at(s, i)-1 < ' ' && jsonvalue.IsSpace(s[i]) {
		i++
	}
	return i
}

// scanName returns a field's name as it is written, where its value begins, and whether it has or needs an escape.
func scanName(s string, i int) (name string, value int, special bool) {
	Require(at(s, i) == '"')
	end := skipPlain(s, i+1)
	if rest := s[end:]; len(rest) > 2 && rest[:2] == `":` && rest[2] > ' ' {
		return s[i+1 : end], end + 2, false
	}
	end, special = scanString(s, end)
	colon := skipSpace(s, end+1)
	Require(at(s, colon) == ':')
	return s[i+1 : end], skipSpace(s, colon+1), special
}

// afterItem returns where the next item begins, or else where the closing bracket is.
func afterItem(s string, i int, closing byte) (next int, more bool) {
	if at(s, i) == ',' && at(s, i+1) > ' ' {
		return i + 1, true
	}
	i = skipSpace(s, i)
	if at(s, i) == ',' {
		return skipSpace(s, i+1), true
	}
	Require(at(s, i) == closing)
	return i, false
}

func skipWord(s string, i int, word string) int {
	Require(strings.HasPrefix(s[i:], word))
	return i + len(word)
}

func skipNumber(s string, i int) int {
	if at(s, i) == '-' {
		i++
	}
	if at(s, i) == '0' {
		i++
	} else {
		i = skipDigits(s, i)
	}
	if at(s, i) == '.' {
		i = skipDigits(s, i+1)
	}
	if at(s, i)|0x20 == 'e' {
		i++
		if at(s, i) == '+' || at(s, i) == '-' {
			i++
		}
		i = skipDigits(s, i)
	}
	return i
}

// skipDigits and skipPlain look at eight bytes at once. Each term sets the high bit of the first byte that ends the run.
// What it does to later ones does not matter.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// wordAt returns the eight bytes from i on, which the caller knows s to have.
func wordAt(s string, i int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(s)), i))[:])
}

func skipDigits(s string, i int) int {
	Require(at(s, i)-'0' <= 9)
	for ; i <= len(s)-8; i += 8 {
		w := wordAt(s, i) ^ ones*'0'
		if found := (w + ones*(0x80-10) | w) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for at(s, i)-'0' <= 9 {
		i++
	}
	return i
}

// skipPlain returns the first index from i on that has a quote, a backslash, or a byte that is not printable ASCII.
func skipPlain(s string, i int) int {
	for ; i <= len(s)-8; i += 8 {
		w := wordAt(s, i)
		// Flipping the second bit puts the quote right above the control characters.
		if found := ((w ^ ones*2 - ones*'!') | (w ^ ones*'\\' - ones) | (w + ones)) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for uint(i) < uint(len(s)) && isPlain[s[i]] {
		i++
	}
	return i
}

var isPlain = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// scanString returns the index of the closing quote, and whether the string has or needs an escape.
func scanString(s string, i int) (end int, special bool) {
	for {
		i = skipPlain(s, i)
		switch {
		case at(s, i) == '"':
			return i, special
		case at(s, i) >= utf8.RuneSelf:
			for at(s, i) >= utf8.RuneSelf {
				_, size := utf8.DecodeRuneInString(s[i:])
				Require(size > 1)
				i += size
			}
		case at(s, i) == 0x7F:
			i, special = i+1, true
		case at(s, i) == '\\' && at(s, i+1) == 'u':
			hexAt(s, i+2)
			i, special = i+6, true
		default:
			Require(at(s, i) == '\\' && strings.IndexByte(escapeLetters, at(s, i+1)) >= 0)
			i, special = i+2, true
		}
	}
}

const escapeLetters, escapedBytes = `"\/bfnrt`, "\"\\/\b\f\n\r\t"

func hexAt(s string, i int) rune {
	Require(i+4 <= len(s))
	n, err := strconv.ParseUint(s[i:i+4], 16, 16)
	Require(err == nil)
	return rune(n)
}

// unescape gives up on half of a surrogate pair, which stands for no character.
func unescape(s string) string {
	text := make([]byte, 0, len(s))
	for {
		plain, rest, found := strings.Cut(s, `\`)
		text = append(text, plain...)
		if !found {
			return view(text)
		}
		if rest[0] != 'u' {
			text, s = append(text, escapedBytes[strings.IndexByte(escapeLetters, rest[0])]), rest[1:]
			continue
		}
		c := hexAt(rest, 1)
		s = rest[5:]
		if utf16.IsSurrogate(c) {
			Require(strings.HasPrefix(s, `\u`))
			c, s = utf16.DecodeRune(c, hexAt(s, 2)), s[6:]
			Require(c != utf8.RuneError)
		}
		text = utf8.AppendRune(text, c)
	}
}
