//go:build !linux && !windows

package server

import "golang.org/x/sys/unix"

// birthTime stands in for when a file was made, which a copy can keep on these systems: it is when its inode last changed, or zero.
func birthTime(path string) int64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Ctim.Nano()
}
