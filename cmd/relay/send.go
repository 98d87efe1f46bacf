package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/eosrelay/relay/eos/admin"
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
	last := 0 // The last line that was queued.
	err = eachLine(p.stdin, format, func(number int, line []byte) error {
		record, isEnvelope, err := format.ParseLine(line, mode)
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if !isEnvelope {
			if _, err := (mapping.Codec{Source: format}).Open(record); err != nil {
				return fmt.Errorf("line %d: %w; --format text sends lines as they are", number, err)
			}
		}
		if err = sender.Send(ctx, number, record); err == nil {
			last = number
		}
		return err
	})
	stored, failure := sender.Close()
	if stored == 1 {
		p.say("sent 1 record to %s", topic)
	} else {
		p.say("sent %d records to %s", stored, topic)
	}
	if failed, ok := errors.AsType[*admin.SendError](failure); ok {
		return fmt.Errorf("%w\nnot sent: line %s, and all after line %d",
			failed, ranges(failed.Numbers), max(last, slices.Max(failed.Numbers)))
	}
	return err
}

// ranges returns sorted numbers as in "2, 5-9".
func ranges(numbers []int) string {
	var parts []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		part := strconv.Itoa(numbers[first])
		if last > first {
			part += "-" + strconv.Itoa(numbers[last])
		}
		parts, first = append(parts, part), last+1
	}
	return strings.Join(parts, ", ")
}
