//go:build !linux

package runner

// HideCredentials does nothing where there is no /proc.
func HideCredentials(...string) error { return nil }
