package mapping

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUndecodableValuesSayWhy(t *testing.T) {
	for value, cause := range map[string]string{
		"java.lang.NullPointerException\n\tat A.b": "not JSON: invalid character 'j'",
		"":                             "it is empty",
		" \n":                          "it is empty",
		`{"a":NaN}`:                    "invalid character 'N' looking for beginning of value, at byte 6",
		"\xff\xfe{\x00}\x00":           "UTF-16",
		"{\x00}\x00":                   "UTF-16",
		"\x00{\x00\"\x00a":             "UTF-16",
		"{\"a\":\"\xe2\x82\"}":         "not valid UTF-8 at byte 7",
		`{"a":1}{"a":2}`:               "more follows the first value, which ends at byte 7",
		`{"a":[1,`:                     "cut off",
		"\x00\x00\x00\x01\x07\x02\xff": "Schema Registry frame (schema id 263)",
		nested(maxDepth + 1):           "limit of 1,000 levels",
	} {
		_, err := Codec{}.Open(Record{Value: []byte(value)})
		var bad *BadRecordError
		require.ErrorAs(t, err, &bad, "%q", value)
		assert.Equal(t, StageDecode, bad.Stage)
		assert.ErrorContains(t, bad, cause)
	}
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestValuesAtTheNestingLimitPass(t *testing.T) {
	for _, value := range []string{nested(maxDepth), `"\"` + nested(2*maxDepth) + `"`} {
		v, err := decodeJSON([]byte(value))
		require.NoError(t, err)
		text, err := encodeJSON(v)
		require.NoError(t, err)
		assert.Equal(t, value, string(text))
	}
}
