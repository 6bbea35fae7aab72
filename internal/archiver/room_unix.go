//go:build linux || darwin || freebsd

package archiver

import (
	"os"

	"golang.org/x/sys/unix"
)

// roomFor is a file's size together with what its disk has free.
func roomFor(path string) (bytes int64, known bool) {
	var disk unix.Statfs_t
	file, err := os.Stat(path)
	if err != nil || unix.Statfs(path, &disk) != nil {
		return 0, false
	}
	return file.Size() + int64(disk.Bavail)*int64(disk.Bsize), true //nolint:unconvert // their types differ between systems
}
