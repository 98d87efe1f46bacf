package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/eosrelay/relay/mapping"
)

func (p *process) sendCommand() *cobra.Command {
	var (
		flags lineFlags
		args  topicArgs
	)
	command := &cobra.Command{
		Use:   "send TOPIC",
		Short: "Write JSON lines from stdin to a topic",
		Long: "Write JSON lines from stdin to a topic.\n" + lineRules +
			"\nIt stops at the first line that is not JSON; --format text sends lines as they are.",
		Example: `  echo '{"key": "c-17", "value": {"id": 7}}' | relay send orders`,
		RunE: func(command *cobra.Command, topic []string) error {
			return p.send(command.Context(), topic[0], args, flags.mode())
		},
	}
	flags.addTo(command)
	args.addTo(command)
	return command
}

func (p *process) send(ctx context.Context, topic string, args topicArgs, mode mapping.LineMode) error {
	client, format, err := p.connect(ctx, topic, args)
	if err != nil {
		return err
	}
	defer client.Close()
	sender, err := client.NewSender(ctx, topic)
	if err != nil {
		return err
	}
	err = eachLine(p.stdin, format, func(number int, line []byte) error {
		label := fmt.Sprintf("line %d", number)
		record, isEnvelope, err := format.ParseLine(line, mode)
		if err != nil {
			return fmt.Errorf("%s: %w", label, err)
		}
		if !isEnvelope {
			if _, err := (mapping.Codec{Source: format}).Open(record); err != nil {
				return fmt.Errorf("%s: %w; --format text sends lines as they are", label, err)
			}
		}
		return sender.Send(ctx, label, record)
	})
	stored, failure := sender.Close()
	if stored == 1 {
		p.say("sent 1 record to %s", topic)
	} else {
		p.say("sent %d records to %s", stored, topic)
	}
	return cmp.Or(failure, err)
}
