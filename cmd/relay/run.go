package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/eosrelay/relay/cmd/relay/internal/settings"
	"github.com/eosrelay/relay/eos"
)

func (p *process) runCommand() *cobra.Command {
	var untilEnd bool
	command := &cobra.Command{
		Use:   "run",
		Short: "Run one instance of a pipeline",
		Long:  "Run one instance of a pipeline, until SIGTERM or SIGINT.\n\n" + settings.Help(),
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return p.runPipeline(command.Context(), func(config *eos.Config) { config.UntilEnd = untilEnd })
		},
	}
	command.Flags().BoolVar(&untilEnd, "until-end", false,
		"exit once the group has committed up to the ends that this instance saw at start")
	return command
}

func (p *process) runPipeline(ctx context.Context, adjust func(*eos.Config)) error {
	ctx, stop := untilSignal(ctx)
	defer stop()

	s, mistakes := settings.Load(p.environment)
	config := s.Pipeline(&mistakes)
	config.Logger = s.Logger(p.stderr)
	if config.StateDir == "" && (config.StateKey != nil || config.DedupeKey != nil) {
		config.StateDir = defaultStateDir()
	}
	adjust(&config)
	mapper := s.Mapper(&mistakes)
	engine, err := eos.New(config, mapper)
	if s.TargetTopic == "" && !s.HasApp() && !strings.Contains(s.Mapping, "topic") { // Every record would be dead-lettered.
		mistakes.Add("RELAY_TARGET_TOPIC", errors.New("is required, unless a mapping sets .topic"))
	}
	if mistakes.Merge(err); mistakes != nil {
		return mistakes.Err()
	}
	s.Warn(config.Logger, mapper)
	return engine.Run(ctx)
}

// defaultStateDir is in the user's cache directory, or else a temporary one: a container often has no home to write to.
func defaultStateDir() string {
	if cache, err := os.UserCacheDir(); err == nil {
		dir := filepath.Join(cache, "relay")
		if os.MkdirAll(dir, 0o700) == nil && unix.Access(dir, unix.W_OK) == nil {
			return dir
		}
	}
	return filepath.Join(os.TempDir(), "relay-"+strconv.Itoa(os.Getuid()))
}
