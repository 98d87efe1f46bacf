package checker

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPrintsDifferOnEveryPlantedFault(t *testing.T) {
	printsOf := func(records string) Prints { // Each is a partition, a key and a value.
		prints := Prints{}
		for r := range strings.FieldsSeq(records) {
			prints.Add(int32(r[0]), []byte(r[1:2]), []byte(r[2:]))
		}
		return prints
	}
	want := printsOf("0a1 0b2 1c3")
	assert.Equal(t, want, printsOf("1c3 0a1 0b2"))
	for _, planted := range []string{"0a1 1c3", "0a1 0a1 0b2 1c3", "0b2 0a1 1c3", "0a1 0b9 1c3", "0a1 0x2 1c3", "0a1 1b2 1c3"} {
		assert.NotEqual(t, want, printsOf(planted), planted)
	}
}
