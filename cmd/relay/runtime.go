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
}
