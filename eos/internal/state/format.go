// Package state keeps one source partition's memory. Its truth is a compacted changelog, written in the same
// transaction as the outputs. A local copy serves the reads, and is only a cache: each committed offset carries a
// digest of the whole memory, and a copy is used only when it matches. docs/state.md describes the formats.
package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/eosrelay/relay/mapping"
)

const (
	version = 1
	// ownerPrefix starts the name of the entry that says whose changelog it is.
	ownerPrefix = "o:"
)

// ChangelogOf returns the name of a source topic's changelog.
func ChangelogOf(group, source string) string { return group + "-" + source + "-state" }

func ownerName(group, source string) string { return ownerPrefix + group + "/" + source }

// Pair is an entry as the changelog and the local copy hold it. A nil Value deletes it.
type Pair struct {
	Name  string
	Value []byte
}

// Refusal says that state cannot be trusted, and that waiting will not change that. It names the way out.
type Refusal struct{ error }

// Refusef returns a [*Refusal].
func Refusef(format string, args ...any) error { return &Refusal{fmt.Errorf(format, args...)} }

// encode returns "VERSION WRITTEN JSON", or nil for no entry.
func encode(e mapping.Entry) []byte {
	if e.Value == nil {
		return nil
	}
	text := append(make([]byte, 0, len(e.Value)+16), '0'+version, ' ')
	return append(append(strconv.AppendInt(text, int64(e.Written), 10), ' '), e.Value...)
}

// Decode returns the entry in a changelog record, or an error if this release did not write it and cannot read it.
func Decode(p Pair) (mapping.Entry, error) {
	known := strings.HasPrefix(p.Name, mapping.StatePrefix) || strings.HasPrefix(p.Name, mapping.SeenPrefix) ||
		strings.HasPrefix(p.Name, ownerPrefix)
	if known && p.Value == nil {
		return mapping.Entry{}, nil
	}
	rest, ours := bytes.CutPrefix(p.Value, []byte{'0' + version, ' '})
	stamp, value, _ := bytes.Cut(rest, []byte{' '})
	written, err := strconv.ParseInt(string(stamp), 10, 64)
	if !known || !ours || err != nil || len(value) == 0 {
		return mapping.Entry{}, Refusef("it has a record that is not in this release's format, with the key %.60q: "+
			"another program or a later release wrote it; upgrade, or choose another RELAY_GROUP", p.Name)
	}
	return mapping.Entry{Value: value, Written: mapping.Clock(written)}, nil
}

// CheckOwner returns a [*Refusal] if name says that the changelog is another pipeline's.
func CheckOwner(name, group, source string) error {
	if other, isOwner := strings.CutPrefix(name, ownerPrefix); isOwner && name != ownerName(group, source) {
		return Refusef("it belongs to the group and topic %q, which arrive at the same name; choose another RELAY_GROUP", other)
	}
	return nil
}

// Digest sums up a set of entries, in any order.
type Digest struct {
	Entries int64  `json:"entries"`
	Sum     uint64 `json:"sum,string"`
}

// replace accounts for an entry whose encoded value changes. Nil is no entry.
func (d *Digest) replace(name string, before, after []byte) {
	if before != nil {
		d.Entries--
		d.Sum -= hash(name, before)
	}
	if after != nil {
		d.Entries++
		d.Sum += hash(name, after)
	}
}

func hash(name string, value []byte) uint64 {
	var h xxhash.Digest
	h.ResetWithSeed(xxhash.Sum64String(name))
	_, _ = h.Write(value) // It cannot fail.
	return h.Sum64()
}

// Place is a committed offset with its metadata. Offset is negative if the group has none.
type Place struct {
	Offset   int64
	Metadata string
}

// Mark ties state to its offset. It is that offset's metadata.
type Mark struct {
	Version int `json:"relay"`
	// Offset repeats the offset, in case a tool moves that and keeps its metadata.
	Offset int64 `json:"offset"`
	// Changelog is the changelog's topic id, and Generation changes whenever state begins anew.
	Changelog  string        `json:"changelog"`
	Generation string        `json:"generation"`
	Clock      mapping.Clock `json:"clock"`
	Digest
}

// SameState reports whether two marks stand for the same offset, entries and record time.
func (m Mark) SameState(other Mark) bool {
	return m.Offset == other.Offset && m.Clock == other.Clock && m.Digest == other.Digest
}

func (m Mark) String() string {
	text, _ := json.Marshal(m) // Its fields cannot fail.
	return string(text)
}

// MarkOf returns a place's mark, or false if it has none that was committed with its offset.
func MarkOf(place Place) (mark Mark, found bool, err error) {
	if json.Unmarshal([]byte(place.Metadata), &mark) == nil && mark.Version == version && mark.Offset == place.Offset {
		return mark, true, nil
	}
	if mark.Version > version {
		err = Refusef("a later release has committed its offset, in format %d; upgrade this instance", mark.Version)
	}
	return Mark{}, false, err
}
