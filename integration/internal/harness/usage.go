package harness

import (
	"fmt"
	"os"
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
}

// Usage returns what the process takes now.
func (p *Process) Usage() Usage {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	require.NoError(p.t, err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
	require.NoError(p.t, err)
	number := func(name string) int {
		n, err := strconv.Atoi(string(regexp.MustCompile(name + `:\s*(\d+)`).FindSubmatch(status)[1]))
		require.NoError(p.t, err)
		return n
	}
	return Usage{
		Threads: number("Threads"), Descriptors: len(descriptors),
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
