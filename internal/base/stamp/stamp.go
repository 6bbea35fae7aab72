// Package stamp is time as it is stored.
package stamp

import "time"

// A Time is microseconds since 1970, or zero for none.
type Time int64

// Of rounds t down.
func Of(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMicro())
}

// NotBefore rounds t up, for a time that must not be anticipated.
func NotBefore(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Of(t.Add(time.Microsecond - 1))
}

// Now is the time by this process's wall clock.
func Now() Time { return Of(time.Now()) }

// Time converts t back, in UTC.
func (t Time) Time() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(t)).UTC()
}

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration {
	return time.UnixMicro(int64(t)).Sub(time.UnixMicro(int64(u)))
}

// Earliest returns the earlier of two times, either of which may be none.
func Earliest(a, b Time) Time {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
