package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

// Usage is what a process takes of the machine. It is read from /proc, and so needs Linux.
type Usage struct {
	Threads, Descriptors   int
	MemoryMB, PeakMemoryMB int
	// Tables are the open files of the state, whose number rises until they are merged. Descriptors leaves them out.
	Tables int
}

// Usage returns what the process takes now.
func (p *Process) Usage() Usage {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	require.NoError(p.t, err)
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID()))
	require.NoError(p.t, err)
	tables := 0
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasSuffix(target, ".sst") { // One that has just closed is none.
			tables++
		}
	}
	number := func(name string) int {
		n, err := strconv.Atoi(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status)[1]))
		require.NoError(p.t, err)
		return n
	}
	return Usage{
		Threads: number("Threads"), Descriptors: len(descriptors) - tables, Tables: tables,
		MemoryMB: number("VmRSS") >> 10, PeakMemoryMB: number("VmHWM") >> 10,
	}
}

// CountGoroutines ends the process with SIGQUIT, and counts the goroutines that code outside Go's runtime started.
func (p *Process) CountGoroutines() int {
	p.t.Helper()
	p.Signal(syscall.SIGQUIT)
	p.Wait()
	return strings.Count(p.Log(), "\ncreated by ") - strings.Count(p.Log(), "\ncreated by runtime.")
}
