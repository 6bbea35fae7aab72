package archiver

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func roomFor(path string) (bytes int64, known bool) {
	var free uint64
	file, missing := os.Stat(path)
	dir, bad := windows.UTF16PtrFromString(filepath.Dir(path))
	if missing != nil || bad != nil || windows.GetDiskFreeSpaceEx(dir, &free, nil, nil) != nil {
		return 0, false
	}
	return file.Size() + int64(free), true
}
