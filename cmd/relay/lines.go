package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/eosrelay/relay/mapping"
)

// maxLineBytes has room for the largest record in base64.
const maxLineBytes = 96 << 20

// lineFlags are the flags of the commands that read records from stdin.
type lineFlags struct{ values, envelopes bool }

func (f *lineFlags) addTo(command *cobra.Command) {
	command.Flags().BoolVar(&f.values, "values", false, "take every line as a value")
	command.Flags().BoolVar(&f.envelopes, "envelopes", false, "take every line as an envelope")
	command.MarkFlagsMutuallyExclusive("values", "envelopes")
}

func (f *lineFlags) mode() mapping.LineMode {
	switch {
	case f.values:
		return mapping.ValueLines
	case f.envelopes:
		return mapping.EnvelopeLines
	}
	return mapping.DetectLines
}

const lineRules = `A line is a value, unless it is an object with a "value" field and only envelope fields.`

// eachLine calls take with every line of input and its number. In JSON, it passes over blank lines, and takes an
// indented object or array, which has its brackets on lines of their own, as one.
func eachLine(input io.Reader, format mapping.Format, take func(number int, line []byte) error) error {
	scanner := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	scanner.Buffer(nil, maxLineBytes)
	var (
		number, blockStart int
		block              []byte
	)
	for scanner.Scan() && len(block) <= maxLineBytes {
		number++
		line := scanner.Bytes()
		var err error
		switch bare := string(bytes.TrimRight(line[:min(len(line), 80)], " \t\r")); {
		case format != mapping.JSON:
			err = take(number, line)
		case block != nil:
			if block = append(append(block, '\n'), line...); bare == "}" || bare == "]" {
				err, block = take(blockStart, block), nil
			}
		case (bare == "{" || bare == "[") && len(line) <= 80:
			block, blockStart = []byte(bare), number
		case len(bytes.TrimSpace(line)) > 0:
			err = take(number, line)
		}
		if err != nil {
			return err
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong) || len(block) > maxLineBytes:
		return fmt.Errorf("line %d is longer than the limit of 96 MiB", number+1)
	case err != nil:
		return fmt.Errorf("read the input: %w", err)
	case block != nil:
		return take(blockStart, block)
	}
	return nil
}

// printer writes records as envelopes, one to a line.
type printer struct {
	*bufio.Writer
	format mapping.Format
}

func newPrinter(w io.Writer, format mapping.Format) printer {
	return printer{Writer: bufio.NewWriterSize(w, 64<<10), format: format}
}

func (p printer) print(r mapping.Record) error {
	line, err := p.format.AppendLine(p.AvailableBuffer(), r)
	if err == nil {
		_, err = p.Write(line)
	}
	return err
}

// flushingReader flushes the output before each wait for input, so that a person typing lines sees each answer.
type flushingReader struct {
	io.Reader
	output printer
}

func (r flushingReader) Read(buffer []byte) (int, error) {
	if err := r.output.Flush(); err != nil {
		return 0, err
	}
	return r.Reader.Read(buffer)
}
