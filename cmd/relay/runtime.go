package main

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
)

// tuneRuntime fits Go and glibc to a process that spends much of its time in the C client. Their own variables win.
func tuneRuntime() {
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
		paceCollector(struct{}{})
	}
}

// paceCollector gives a small heap more room than Go's default, which has a busy pipeline collect all the time. A large
// one keeps that default. It runs again after each collection.
func paceCollector(struct{}) {
	const roomBytes, leastPercent, mostPercent = 56 << 20, 100, 300
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*roomBytes/(live[0].Value.Uint64()+1), leastPercent), mostPercent)))
	runtime.AddCleanup(new(*int), paceCollector, struct{}{})
}
