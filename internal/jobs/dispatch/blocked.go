package dispatch

import (
	"maps"
	"slices"
)

// blockedRuns is the runs that wait for other code: see [schema.Block].
type blockedRuns struct {
	jobs map[*job]bool
	// newestCode is the revision of the last offer that came from a new worker, or with a new handler.
	newestCode int64
}

// mayGoOn reports whether code has been offered since a run was last found blocked.
func (b *blockedRuns) mayGoOn(j *job) bool {
	return j.IsBlocked() && j.Run.Blocked.Token < b.newestCode
}

func (b *blockedRuns) track(j *job, linked bool) {
	if linked {
		b.jobs[j] = true
	} else {
		delete(b.jobs, j)
	}
}

// codeOffered has the blocked runs attempted again.
func (d *Dispatcher) codeOffered(revision int64) {
	d.blocked.newestCode = max(d.blocked.newestCode, revision)
	for _, j := range slices.Collect(maps.Keys(d.blocked.jobs)) {
		d.unlink(j)
		d.link(j)
	}
}

// Blocked counts the runs that lack the code to go on.
func (d *Dispatcher) Blocked() int { return len(d.blocked.jobs) }
