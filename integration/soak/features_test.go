//go:build kafka

package soak

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eosrelay/relay/integration/internal/checker"
	"github.com/eosrelay/relay/integration/internal/harness"
)

// A feature changes a group's settings, and what is expected of the group, before that starts.
type feature func(*testing.T, *group)

// fromModule moves a group's mapping into a jq module.
func fromModule(t *testing.T, g *group) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "orders.jq"), []byte("def process: "+g.Settings["MAPPING"]+";"), 0o600))
	g.Settings = g.With(harness.Settings{"MAPPING": `import "orders" as orders; orders::process`, "MAPPING_PATH": dir})
}

// withDecimals takes a way to the same cents on which floats would be a cent too high for some amounts.
func withDecimals(t *testing.T, g *group) {
	require.Contains(t, g.Settings["MAPPING"], "* 100)")
	g.Settings = g.With(harness.Settings{"NUMBERS": "decimal", "MAPPING": strings.Replace(g.Settings["MAPPING"], "* 100)", "* 0.1 * 1000 | ceil)", 1)})
}

// withRepeats gives each two orders one id, so that the second is dropped where both are in one partition.
func withRepeats(t *testing.T, g *group) {
	type id struct {
		partition int32
		pair      int64
	}
	g.Settings = g.With(harness.Settings{"DEDUPE_KEY": ".value.id / 2 | floor", "STATE_DIR": t.TempDir()})
	g.model = func() checker.Model {
		ofFirst, seen := g.Model(), map[id]bool{}
		return func(source *kgo.Record) []checker.Want {
			if o := (order{}); json.Unmarshal(source.Value, &o) == nil {
				own := id{source.Partition, o.ID / 2}
				if seen[own] {
					return nil
				}
				seen[own] = true
			}
			return ofFirst(source)
		}
	}
}
