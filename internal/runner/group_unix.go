//go:build unix

package runner

import (
	"errors"
	"os"
	"syscall"
)

// ownGroup also keeps a terminal's interrupt from the command, so that the worker can drain.
func ownGroup() *syscall.SysProcAttr {
	attributes := detached()
	dieWithParent(attributes)
	return attributes
}

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func terminateGroup(leader *os.Process) error {
	err := syscall.Kill(-leader.Pid, syscall.SIGTERM)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

func killGroup(id int) {
	_ = syscall.Kill(-id, syscall.SIGKILL) // it is nearly always empty
}

func groupIsAlive(id int) bool { return syscall.Kill(-id, 0) == nil }
