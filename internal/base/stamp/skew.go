package stamp

import "time"

// Tolerance is how far two clocks may differ before one of them counts as wrong.
const Tolerance = time.Minute

// Probation is how long a new leader leaves alone what it finds long overdue for deletion.
// The last leader would have seen to that, so either there was none for a while, or this
// one's clock is ahead. Waiting costs little, and a deletion cannot be undone.
const Probation = 5 * time.Minute

// FarAfter reports whether t is later than u by more than [Tolerance].
func (t Time) FarAfter(u Time) bool { return t > u.Add(Tolerance) }
