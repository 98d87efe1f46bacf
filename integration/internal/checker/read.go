package checker

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Read returns the committed records of some topics, up to the true end of each log. So it waits for open
// transactions, and one that hangs makes it fail when ctx ends.
func Read(ctx context.Context, brokers []string, topics ...string) ([]*kgo.Record, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.KeepControlRecords(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeTopics(topics...))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	starts, err := Listed(admin.ListStartOffsets(ctx, topics...))
	if err != nil {
		return nil, err
	}
	ends, err := Listed(admin.ListEndOffsets(ctx, topics...))
	if err != nil {
		return nil, err
	}
	unread := map[partition]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if start, _ := starts.Lookup(end.Topic, end.Partition); start.Offset < end.Offset {
			unread[partition{end.Topic, end.Partition}] = end.Offset
		}
	})

	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read up to %v: %w", unread, err)
		}
		for r := range fetches.RecordsAll() {
			p := partition{r.Topic, r.Partition}
			end, open := unread[p]
			if open && r.Offset < end && !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= end {
				delete(unread, p)
			}
		}
	}
	return records, nil
}

// Listed returns the error of a request for offsets, or of any partition in its answer.
func Listed(offsets kadm.ListedOffsets, err error) (kadm.ListedOffsets, error) {
	if err == nil {
		err = offsets.Error()
	}
	return offsets, err
}
