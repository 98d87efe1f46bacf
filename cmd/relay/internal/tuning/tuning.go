// Package tuning fits Go and glibc to a process that spends much of its time in the C client.
package tuning

/*
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
static void limit_arenas(int count) { mallopt(M_ARENA_MAX, count); }
#else
static void limit_arenas(int count) {}
#endif
*/
import "C"

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Apply sets what MALLOC_ARENA_MAX, GOMAXPROCS and GOGC leave unset.
func Apply() {
	cores := runtime.GOMAXPROCS(0)
	// glibc would give the clients' many threads up to eight heaps a core, and what one frees, another cannot use.
	if os.Getenv("MALLOC_ARENA_MAX") == "" {
		C.limit_arenas(C.int(cores))
	}
	// A goroutine that waits in C keeps its processor until the runtime notices, which would leave a core idle.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(cores + 2)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(time.Time{})
	}
}

// paceCollector runs after each collection, with the time of the one before.
func paceCollector(previous time.Time) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64(), time.Since(previous)))
	runtime.AddCleanup(new(*int), paceCollector, time.Now())
}

// gcPercent gives a small heap more room than Go's default, which has a busy pipeline collect all the time, unless its
// collections are far apart. A large heap gets less, since the default would double what a burst of large records takes.
func gcPercent(liveBytes uint64, interval time.Duration) int {
	const roomBytes, leastPercent, defaultPercent, mostPercent = 40 << 20, 25, 100, 300
	percent := int(min(max(100*roomBytes/(liveBytes+1), leastPercent), mostPercent))
	if interval > time.Second {
		return min(percent, defaultPercent)
	}
	return percent
}
