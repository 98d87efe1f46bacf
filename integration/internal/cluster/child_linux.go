package cluster

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps a command from outliving a test binary that is killed or times out.
func DieWithParent(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
