package state

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// minTablePairs is the size from which a write becomes a table of its own. That spares a restore the memtable, whose
// small flushes would all have to be merged again.
const minTablePairs = 20_000

// writeTable adds pairs to the copy as one sorted file, all or nothing. Of two pairs with one name, the later counts.
func (c *pebbleCopy) writeTable(pairs []Pair) error {
	order := make([]int32, len(pairs))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(strings.Compare(pairs[a].Name, pairs[b].Name), cmp.Compare(b, a))
	})
	order = slices.CompactFunc(order, func(a, b int32) bool { return pairs[a].Name == pairs[b].Name })

	path := filepath.Join(c.path, "incoming")
	file, err := c.options.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), c.options.MakeWriterOptions(0, c.db.TableFormat()))
	var name []byte
	for i := 0; i < len(order) && err == nil; i++ {
		p := pairs[order[i]]
		if name = append(name[:0], p.Name...); p.Value == nil {
			err = table.Delete(name)
		} else {
			err = table.Set(name, p.Value)
		}
	}
	if err = errors.Join(err, table.Close()); err == nil {
		err = c.db.Ingest(context.Background(), []string{path})
	}
	if err != nil {
		_ = c.options.FS.Remove(path) // At worst the next table replaces it.
	}
	return err
}
