//go:build unix

package server

import "golang.org/x/sys/unix"

// changeTime is a time of a file that no copy can keep, or zero.
func changeTime(path string) int64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	return stat.Ctim.Nano()
}
