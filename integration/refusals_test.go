package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eosrelay/relay/integration/internal/checker"
	"github.com/eosrelay/relay/integration/internal/harness"
)

// sized returns distinct records of these sizes.
func sized(sizes ...int) (records []*kgo.Record) {
	for i, size := range sizes {
		records = append(records, &kgo.Record{Value: fmt.Appendf(nil, "%-*d", size, i)})
	}
	return records
}

// limited returns a pipeline whose target has some settings.
func limited(t *testing.T, target config) *harness.Pipeline {
	p := bare(t)
	p.Create(p.Source, 1, nil)
	p.Create(p.Target, 1, target)
	return p
}

func TestOutputOverTheTargetsLimitIsThatRecordsFaultAlone(t *testing.T) {
	p := limited(t, config{"max.message.bytes": "2000"})
	p.Produce(sized(50, 3000, 50)...)
	p.RunUntilEnd(0)
	p.Verify(byOffset(p, "cdc"))
	letter := p.Read(p.DeadLetters)[0]
	assert.Equal(t, "produce", checker.Header(letter, "relay.error.stage"))
	assert.Contains(t, checker.Header(letter, "relay.error"), "too large")
}

func TestAtLeastOnceFindsARefusedOutputToo(t *testing.T) {
	p := limited(t, config{"max.message.bytes": "2000"})
	p.Produce(sized(50, 3000, 50)...)
	p.RunUntilEnd(0, settings{"GUARANTEE": "at-least-once"})
	report := p.Check(byOffset(p, "cdc"))
	assert.Zero(t, report.Lost+report.Wrong, report.Err())
}

func TestLimitLoweredWhileRunningBlamesNoSmallRecord(t *testing.T) {
	p := limited(t, nil)
	relay := p.Start()
	relay.AwaitHolding(1)
	p.Set(p.Target, "max.message.bytes", "2000")
	for round := range 3 {
		p.Produce(numbers(round*1000, round*1000+1000)...)
		p.AwaitCaughtUp()
	}
	relay.Stop()
	p.Verify(p.Copy)
}

func TestRecordWithOneRefusedOutputWritesNone(t *testing.T) {
	p := limited(t, nil)
	small := p.Group + "-small"
	p.Create(small, 2, config{"max.message.bytes": "2000"})
	// Three outputs of 900 bytes pass one by one, though not together.
	p.Produce(sized(900, 3000, 900, 3000, 3000, 10)...)
	p.RunUntilEnd(0, settings{"SOURCE_FORMAT": "text", "VAR_SMALL": small, "MAPPING": `., (range(3) as $_ | .topic = $ENV.SMALL)`})
	p.Verify(func(r *kgo.Record) []checker.Want {
		if len(r.Value) > 2000 {
			return p.DeadLetter(r)
		}
		extra := checker.Want{Topic: small, Value: r.Value}
		return append(p.Copy(r), extra, extra, extra)
	}, small)
}

func TestDeadLetterThatCannotBeWrittenStopsThePartition(t *testing.T) {
	p := limited(t, config{"max.message.bytes": "2000"})
	p.Create(p.DeadLetters, 3, config{"max.message.bytes": "2000"})
	p.Produce(sized(50, 3000, 50)...)
	assert.Contains(t, p.RunUntilEnd(1).Log(), "the dead letter for offset 1 cannot be written")
	p.Verify(byOffset(p, "c--"))

	p.Set(p.DeadLetters, "max.message.bytes", "9000")
	p.RunUntilEnd(0)
	p.Verify(byOffset(p, "cdc"))
}

func TestManySmallDeadLettersFitASmallDeadLetterTopic(t *testing.T) {
	p := limited(t, nil)
	p.Create(p.DeadLetters, 1, config{"max.message.bytes": "2000"})
	p.Produce(numbers(0, 200)...)
	p.RunUntilEnd(0, settings{"MAPPING": `error("no")`})
	p.Verify(p.DeadLetter)
}

func TestTopicThatCannotBeCreatedIsTheRecordsFault(t *testing.T) {
	p := limited(t, nil)
	p.Create(p.Target+"_eu", 1, nil) // Kafka takes '.' and '_' for the same.
	p.Produce(harness.Values(`""`, `".eu"`, ` ""`)...)
	p.RunUntilEnd(0, settings{"CREATE_TOPICS": "true", "MAPPING": `.topic += .value`})
	p.Verify(byOffset(p, "cdc"))
}

func TestDeletedTargetPausesUntilItIsBack(t *testing.T) {
	o := orders(t, 2)
	relay := o.Start(settings{"PRODUCER_TRANSACTION_TIMEOUT_MS": "3000"})
	relay.AwaitHolding(2)
	o.Delete(o.Target)
	o.Produce(o.Next(300)...)
	relay.AwaitLog("has been deleted")
	assert.Empty(t, o.Read(o.Audit), "outputs to other topics wait too")

	o.Create(o.Target, 2, nil) // With fewer partitions than before.
	relay.AwaitLog("partition resumed")
	o.AwaitCaughtUp()
	assert.Equal(t, 1, strings.Count(relay.Log(), `"holding"`), "the instance kept its place in the group")
	o.Finish(relay)
}
