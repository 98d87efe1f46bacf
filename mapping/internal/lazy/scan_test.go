package lazy

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/itchyny/gojq"
	"github.com/stretchr/testify/require"

	"github.com/eosrelay/relay/mapping/internal/jsonvalue"
)

var samples = []string{
	`{"id":228930314431312345,"price":19.90,"tags":["a",null,true,false,{}],"id":-0.5e+7}`, "\uFEFF [ 1 , [ ] ]\r\n",
	`"sixteen plain bytes, then \"\\\/\b\f\n\r\t \u00e9 \ud83d\ude00 é😀` + "\x7f\"", `{"\u0061":1,"a":{"b":"\ud800"}}`,
	`{"a":1}{"a":2}`, `[1,]`, `{"a" 1}`, `01`, `1.`, `-`, `NaN`, `nul`, `"\u12"`, "\"\xff\"", "\"\n\"", ``,
}

var surrogate = regexp.MustCompile(`(?i)\\ud[89a-f]`)

// agree holds the scanner and the encoder to encoding/json and gojq. They may give up on valid JSON only for depth and
// for surrogates.
func agree(t *testing.T, data []byte) {
	text := bytes.TrimPrefix(data, []byte("\uFEFF"))
	valid, deep := json.Valid(text) && utf8.Valid(text), bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) >= maxDepth
	var (
		got       any
		canonical []byte
	)
	parsed := Try(func(a *Arena) {
		v := a.Parse(data)
		got, canonical = a.Native(v), bytes.Clone(a.Encode(v, Canonical))
	})
	items, isArray := Items(data)
	if !deep {
		require.Equal(t, valid, Valid(data), "%q", data)
		require.Equal(t, valid && jsonvalue.Trim(data)[0] == '[', isArray, "%q", data)
	}
	if !parsed {
		require.True(t, !valid || deep || surrogate.Match(text), "%q", data)
		return
	}
	require.True(t, valid, "%q", data)
	var want any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&want))
	require.Equal(t, want, got, "%q", data)
	encoded, err := gojq.Marshal(want)
	require.NoError(t, err)
	require.Equal(t, string(encoded), string(canonical))
	if array, ok := want.([]any); ok && isArray {
		require.Len(t, items, len(array))
	}
}

func FuzzParse(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(agree)
}

func TestSamplesWithBytesChanged(t *testing.T) {
	const likely = "{}[]\",:\\ u0e.-+dD\x00\x1f\x7f\x80\xc3\xff"
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		data := []byte(samples[random.IntN(4)])
		for range 1 + random.IntN(2) {
			data[random.IntN(len(data))] = likely[random.IntN(len(likely))]
		}
		agree(t, data[:len(data)-random.IntN(20)/19])
	}
}

// The scanner reads eight bytes at a time, and what is left over one by one.
func TestEveryByteAtEveryPositionOfAStringAndANumber(t *testing.T) {
	for _, text := range []string{`"0123456789 !#[]}~xyz"`, `{"0123456789":12345678901234567890,"":1}`} {
		for at := range len(text) {
			for c := range 256 {
				data := []byte(text)
				data[at] = byte(c)
				agree(t, data)
			}
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	require.False(t, Valid([]byte(strings.Repeat("[", 1<<20))))
	require.False(t, Try(func(a *Arena) {
		v := Text("x")
		for range 100 { // Each level doubles the text.
			items := a.Members(2)
			items[0], items[1] = Member{Value: v}, Member{Value: v}
			v = a.Array(items)
		}
		a.Encode(v, AsRead)
	}))
}
