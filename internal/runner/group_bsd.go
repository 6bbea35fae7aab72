//go:build unix && !linux

package runner

import "syscall"

// dieWithParent leaves that to the [Reaper].
func dieWithParent(*syscall.SysProcAttr) {}
