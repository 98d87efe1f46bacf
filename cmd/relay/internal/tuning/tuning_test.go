package tuning

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyASmallBusyHeapGetsExtraRoom(t *testing.T) {
	const busy, calm = 100 * time.Millisecond, 2 * time.Second
	assert.Equal(t, 300, gcPercent(0, busy))
	assert.Equal(t, 133, gcPercent(30<<20, busy))
	assert.Equal(t, 100, gcPercent(4<<20, calm))
}

func TestALargeHeapDoesNotDouble(t *testing.T) {
	assert.Equal(t, 39, gcPercent(100<<20, time.Minute))
	assert.Equal(t, 25, gcPercent(1<<30, time.Millisecond))
}
