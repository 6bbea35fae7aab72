package rpc

import (
	"errors"
	"fmt"
)

// ErrTooOld is for a server that the library cannot run on at all.
var ErrTooOld = errors.New("too old")

// ErrVersionHidden is for a server that gives its status only to root.
var ErrVersionHidden = errors.New(`it refuses its status to this user, as etcd does up to 3.6.11, so its version is unknown: "tenure doctor" checks it`)

// CheckVersion says what is wrong with an etcd of the given version. Before these
// patches, a paused member could answer a linearizable read with stale data, and
// nested transactions escaped the checks of roles and of the quota.
func CheckVersion(version string) error {
	var major, minor, patch int
	if n, _ := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); n < 3 || major > 3 {
		return nil
	}
	const supported = "3.5.33, 3.6.14, 3.7.1 or later"
	switch first := map[int]int{5: 33, 6: 14, 7: 1}[minor]; {
	case major < 3 || minor < 5:
		return fmt.Errorf("etcd %s is %w: Tenure needs %s", version, ErrTooOld, supported)
	case patch < first:
		return fmt.Errorf("etcd %s lacks fixes that the guarantees rest on: they are in %s", version, supported)
	}
	return nil
}
