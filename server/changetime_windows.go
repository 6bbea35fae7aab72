package server

import (
	"os"
	"syscall"
)

// changeTime is a time of a file that a copy does not keep, or zero.
func changeTime(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Win32FileAttributeData).CreationTime.Nanoseconds()
}
