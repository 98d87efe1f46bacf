package caller

import (
	"log/slog"
	"sync"
	"time"
)

const (
	outageReminder = 30 * time.Second
	// outageGap keeps an app that flaps from flooding the log.
	outageGap = 2 * time.Second
)

// outageLog says when an outage begins, that it lasts, and when it ends.
type outageLog struct {
	mu    sync.Mutex
	since time.Time // Zero if the log's last word was not of an outage.
	next  time.Time // It says nothing of a failure before this.
}

func (o *outageLog) failing(log *slog.Logger, offset int64, cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if now.Before(o.next) {
		return
	}
	if o.since.IsZero() {
		o.since = now
	}
	o.next = now.Add(outageReminder)
	log.Warn("the app is failing; records wait, and are tried again", "offset", offset, "cause", cause.Error())
}

func (o *outageLog) ended(log *slog.Logger, how string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.since.IsZero() {
		log.Info(how, "after", time.Since(o.since).Round(time.Millisecond).String())
		o.since, o.next = time.Time{}, time.Now().Add(outageGap)
	}
}
