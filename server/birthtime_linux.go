package server

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// birthTime is when a file was made, or zero. No copy can keep that, and no change of its owner alters it. Where the file
// system does not say, the file's inode stands in.
func birthTime(path string) int64 {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_BTIME|unix.STATX_INO, &stat) != nil {
		return 0
	}
	return cmp.Or(stat.Btime.Sec*1e9+int64(stat.Btime.Nsec), int64(stat.Ino))
}
