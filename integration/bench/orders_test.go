//go:build kafka

package bench

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const orderBytes = 200

// order returns an order of about so many bytes, for one of so many customers at random. One in fifty has no amount.
func order(id, customers, size int, sent time.Time) *kgo.Record {
	customer := rand.IntN(customers)
	value := fmt.Appendf(make([]byte, 0, size+2),
		`{"id":%d,"customer":"customer-%d","type":"OrderPaid","amount":%d,"currency":"EUR","sent":%d,"items":[{"sku":"sku-%d","count":%d}],"note":"`,
		id, customer, id%50*7, sent.UnixMicro(), rand.IntN(5000), 1+id%3)
	value = append(append(value, randomText(max(size-len(value)-2, 0))...), `"}`...)
	return &kgo.Record{Key: fmt.Appendf(nil, "customer-%d", customer), Value: value}
}
