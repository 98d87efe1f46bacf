package jq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/eosrelay/relay/mapping"
	"github.com/eosrelay/relay/mapping/internal/lazy"
)

// Keyer computes a record's state key or dedupe id with a jq program. It is safe for concurrent use.
type Keyer struct {
	*program
	codec        mapping.Codec
	what         string
	ignoresValue bool
	isKey        bool // The program is .key, which needs no envelope.
}

// pathBesideValue matches a program that is only a path into the key, the headers or the position.
var pathBesideValue = regexp.MustCompile(`^\.(key|headers|source|timestamp)(\.\w+|\."[^"\\]*"|\["[^"\\]*"\])*$`)

var (
	surrogatePair = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..`) // Or an escaped backslash.
	surrogate     = regexp.MustCompile(`(?i)\\ud[89a-f]`)
)

func isConstant(q *gojq.Query) bool {
	if _, isText := constantText(q); isText || q.Term == nil {
		return isText
	}
	return slices.Contains([]gojq.TermType{gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber}, q.Term.Type)
}

// isNull is also true of a compound key all of whose parts are missing, under which every such record would meet.
func isNull(v any) bool {
	switch v := v.(type) {
	case []any:
		return len(v) > 0 && !slices.ContainsFunc(v, func(part any) bool { return !isNull(part) })
	case map[string]any:
		return isNull(slices.Collect(maps.Values(v)))
	}
	return v == nil
}

// NewKeyer compiles a program over the envelope, which must give one result that is not null. What names that result
// in errors, as in "state key".
func NewKeyer(what, text string, options Options) (*Keyer, error) {
	p, err := compile(text, options)
	if err != nil {
		return nil, err
	}
	if isConstant(p.query) {
		return nil, errors.New("is the same for every record; want jq over the envelope, such as .key or .value.id")
	}
	text = strings.TrimSpace(text)
	return &Keyer{
		program: p, codec: options.Codec, what: fmt.Sprintf("the %s (%.80s)", what, hideKeys(text)),
		ignoresValue: pathBesideValue.MatchString(text), isKey: text == ".key" && !options.Codec.JSONKeys,
	}, nil
}

// String returns the program, spelled so that white space and comments make no difference. The functions that it
// calls in modules are a part of it, and imported data is not.
func (k *Keyer) String() string { return withoutKeys(k.spelled) }

// Key implements [mapping.Keyer].
func (k *Keyer) Key(ctx context.Context, r mapping.Record) (string, error) {
	if k.ignoresValue {
		r.Value = nil // So that a copy is not parsed, and a mapped value not twice.
	}
	if key, done := k.keyFast(r); done {
		return key, nil
	}
	return k.keyWithGojq(ctx, r)
}

func (k *Keyer) keyFast(r mapping.Record) (key string, done bool) {
	if k.isKey && r.Key != nil && utf8.Valid(r.Key) && !bytes.Contains(r.Key, []byte("\uFFFD")) {
		return string(lazy.AppendBytes(make([]byte, 0, 64), r.Key, mapping.Text)), true
	}
	done = k.fast != nil && lazy.Try(func(a *lazy.Arena) {
		var envelope lazy.Envelope
		envelope.Open(a, k.codec, &r)
		results := k.fast.Run(a, envelope.Root)
		lazy.Require(len(results) == 1)
		key = string(a.Encode(results[0], lazy.Canonical))
		// Nulls and replaced bytes have rules of their own.
		lazy.Require(results[0].Kind() == lazy.String || !strings.Contains(key, "null"))
		lazy.Require(!strings.Contains(key, `\ufffd`) && !strings.Contains(key, "\uFFFD"))
	})
	return key, done
}

func (k *Keyer) keyWithGojq(ctx context.Context, r mapping.Record) (key string, err error) {
	var (
		opened, hasResult, hasKey bool
		keyErr                    error
	)
	err = k.limited(ctx, &r, func(ctx context.Context, allowance int) error {
		envelope, err := k.codec.Open(r)
		if err != nil {
			return err
		}
		opened, hasResult, hasKey = true, false, false
		return k.run(ctx, allowance, envelope.Fields(), func(result any) error {
			if hasResult {
				return &mapping.BadRecordError{Err: errors.New("it gives more than one result")}
			}
			if hasResult, hasKey = true, !isNull(result); hasKey {
				key, keyErr = mapping.KeyOf(result)
			}
			return nil
		})
	})
	switch _, isBad := errors.AsType[*mapping.BadRecordError](err); {
	case err != nil && (!isBad || !opened):
		return "", err
	case err == nil && !hasKey:
		return "", &mapping.BadRecordError{Stage: mapping.StageMap, Err: fmt.Errorf("%s is null", k.what)}
	case err == nil:
		err = keyErr
		// Decoding turns each of those into U+FFFD, so different keys would be taken for one.
		if strings.ContainsRune(key, utf8.RuneError) && surrogate.Match(surrogatePair.ReplaceAll(r.Value, nil)) {
			err = errors.New("it holds half of a UTF-16 surrogate pair")
		}
		if err == nil {
			return key, nil
		}
	}
	return "", &mapping.BadRecordError{Stage: mapping.StageMap, Err: fmt.Errorf("%s: %w", k.what, err)}
}
