package checker

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Read returns the committed records of some topics, up to the true end of each log. So it waits for open
// transactions, and one that hangs makes it fail when ctx ends.
func Read(ctx context.Context, brokers []string, topics ...string) (records []*kgo.Record, err error) {
	err = each(ctx, brokers, topics, func(r *kgo.Record) { records = append(records, r) })
	return records, err
}

func each(ctx context.Context, brokers, topics []string, visit func(*kgo.Record)) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.KeepControlRecords(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeTopics(topics...))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	starts, err := Listed(admin.ListStartOffsets(ctx, topics...))
	if err != nil {
		return err
	}
	ends, err := Listed(admin.ListEndOffsets(ctx, topics...))
	if err != nil {
		return err
	}
	unread := map[partition]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if start, _ := starts.Lookup(end.Topic, end.Partition); start.Offset < end.Offset {
			unread[partition{end.Topic, end.Partition}] = end.Offset
		}
	})

	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read up to %v: %w", unread, err)
		}
		for r := range fetches.RecordsAll() {
			p := partition{r.Topic, r.Partition}
			end, open := unread[p]
			if open && r.Offset < end && !r.Attrs.IsControl() {
				visit(r)
			}
			if r.Offset+1 >= end {
				delete(unread, p)
			}
		}
	}
	return nil
}

// Listed returns the error of a request for offsets, or of any partition in its answer.
func Listed(offsets kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	if err == nil {
		err = offsets.Error()
	}
	return offsets, err
}
