package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/eosrelay/relay/cmd/relay/internal/settings"
	"github.com/eosrelay/relay/eos/admin"
	"github.com/eosrelay/relay/mapping"
)

func exactlyOne(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usagef("want one %s, got %d arguments", what, len(args))
		}
		return nil
	}
}

// topicArgs is what the commands that work on one topic share.
type topicArgs struct{ format string }

func (a *topicArgs) addTo(command *cobra.Command) {
	command.Args = exactlyOne("topic")
	command.Flags().StringVar(&a.format, "format", "",
		"the values' `FORMAT`: json, text or bytes (default: the one that the settings give this topic)")
}

// connect returns a client, and the format of the topic's values.
func (p *process) connect(ctx context.Context, topic string, args topicArgs) (*admin.Client, mapping.Format, error) {
	s, mistakes := settings.Load(p.environment)
	format := s.Codec().Source
	if args.format != "" {
		var err error
		format, err = settings.ParseFormat(args.format)
		mistakes.Add("--format", err)
	} else if topic == s.TargetTopic {
		format = s.Codec().Target
	}
	client, err := p.dial(ctx, s, mistakes)
	return client, format, err
}

// dial connects to the cluster, unless there are mistakes to report.
func (p *process) dial(ctx context.Context, s *settings.Settings, mistakes settings.Mistakes) (*admin.Client, error) {
	if mistakes != nil {
		mistakes.Merge(s.Connection().Validate())
		return nil, mistakes.Err()
	}
	return admin.Connect(ctx, s.Connection(), s.Logger(p.stderr))
}
