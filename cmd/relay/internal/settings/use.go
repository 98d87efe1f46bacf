package settings

import (
	"io"
	"log/slog"
	"os"

	"golang.org/x/term"

	"github.com/eosrelay/relay/mapping"
	"github.com/eosrelay/relay/mapping/jq"
)

// Codec returns the formats of values.
func (s *Settings) Codec() mapping.Codec {
	codec := mapping.Codec{Source: s.SourceFormat, Target: s.TargetFormat}
	if codec.Target == "" {
		codec.Target = codec.Source
	}
	return codec
}

// Mapper returns the mapper that the settings describe, or nil to copy records without parsing them.
func (s *Settings) Mapper(mistakes *Mistakes) mapping.Mapper {
	program, codec := s.Mapping, s.Codec()
	if program == "" {
		if codec.Source == codec.Target {
			return nil
		}
		program = "."
	}
	mapper, err := jq.New(program, jq.Options{Codec: codec, Vars: s.Vars})
	mistakes.Add(prefix+"MAPPING", err)
	return mapper
}

// Logger returns a logger that writes to w.
func (s *Settings) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(s.LogLevel)}
	file, isFile := w.(*os.File)
	if s.LogFormat == "text" || s.LogFormat == "auto" && isFile && term.IsTerminal(int(file.Fd())) {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(w, options))
}
