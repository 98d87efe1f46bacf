package rig

import (
	"io"
	"text/tabwriter"
)

// PrintTable writes lines of tab-separated cells with their columns aligned.
func PrintTable(w io.Writer, rows string) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if _, err := io.WriteString(table, rows); err != nil {
		return err
	}
	return table.Flush()
}
