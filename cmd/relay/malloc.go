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

// limitArenas keeps glibc from giving the clients' many threads up to eight heaps for each of the machine's cores.
// What one heap frees, another cannot use.
func limitArenas() {
	if os.Getenv("MALLOC_ARENA_MAX") == "" {
		C.limit_arenas(C.int(runtime.GOMAXPROCS(0)))
	}
}
