//go:build !unix

package runner

import (
	"os"
	"syscall"
)

// Without process groups, only the command itself is ended, and at once.

func ownGroup() *syscall.SysProcAttr { return nil }

func detached() *syscall.SysProcAttr { return nil }

func terminateGroup(leader *os.Process) error { return leader.Kill() }

func killGroup(int) {}

func groupIsAlive(int) bool { return false }
