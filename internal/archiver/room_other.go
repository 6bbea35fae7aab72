//go:build !linux && !darwin && !freebsd && !windows

package archiver

func roomFor(string) (bytes int64, known bool) { return 0, false }
