package schema

import "cmp"

// A Suspicion says how likely a job is to be what kills its process. When a process dies,
// every job in it loses an attempt, so the culprit is found by keeping suspects apart.
type Suspicion uint8

// The degrees of suspicion.
const (
	// Clear is a job that has lost no attempt. It runs beside any other.
	Clear Suspicion = iota
	// Suspect is a job that has lost an attempt. It does not run beside one that is Isolated.
	Suspect
	// Isolated is a job that has lost several, or would fail for good at its next loss. It
	// runs beside no other job that has lost one.
	Isolated

	// Suspicions is the number of degrees.
	Suspicions
)

// IsolatedAfter is the number of lost attempts from which a job runs in isolation. It leaves room for a
// process or two to die of other causes, since such jobs run one at a time in each process.
const IsolatedAfter = 3

// Suspicion is that of the job's next or current attempt.
func (r *Record) Suspicion() Suspicion {
	switch {
	case r.Lost == 0:
		return Clear
	case r.Lost >= min(IsolatedAfter, cmp.Or(r.MaxLost, DefaultMaxLost)-1):
		return Isolated
	}
	return Suspect
}
