package check

import (
	"fmt"
	"slices"
)

// counterLostNoUpdate is G5: each edit of the load's counter adds one to what it read.
func (j *judge) counterLostNoUpdate(c Change) {
	type record struct{ Generation, Value int64 }
	if c.Key != "records/counters/shared" || c.Created == c.Revision {
		return
	}
	if was, is := decode[record](j, j.state[c.Key]), decode[record](j, c); is != (record{Generation: was.Generation + 1, Value: was.Value + 1}) {
		j.violate("G5", "the counter went from %s to %s", fmt.Sprint(was), fmt.Sprint(is))
	}
}

// callersWereToldTheTruth is G10, and the start of G7 and G9. The load uses each name
// once.
func (j *judge) callersWereToldTheTruth() {
	unresolved := map[string][]string{} // by process
	for _, r := range j.Reports {
		if r.Told == "" {
			continue
		}
		switch at := j.created[r.Name]; {
		case len(at) > 1:
			j.violate("G10", "%s was created at each of %s", r.Name, fmt.Sprint(at))
		case r.Told == NotApplied && len(at) > 0:
			j.violate("G10", "%s was created, though its caller was told: %s", r.Name, r.Error)
		case r.Told == Applied && (len(at) == 0 || r.Kind == Created && at[0] != r.Numbers[0]):
			j.violate("G10", "%s was acknowledged at %s, and created at %s", r.Name, fmt.Sprint(r.Numbers), fmt.Sprint(at))
		case r.Told == Unknown:
			unresolved[r.Process] = append(unresolved[r.Process], r.Name)
		case r.Told == Applied && len(at) > 0:
			for _, name := range unresolved[r.Process] {
				if slices.ContainsFunc(j.created[name], func(late int64) bool { return late > at[0] }) {
					j.violate("G10", "%s, which was unknown, landed after %s", name, r.Name)
				}
			}
			unresolved[r.Process] = nil
		}
	}
	for _, r := range j.said[ReadFresh][""] {
		if r.Numbers[0] != r.Numbers[1] {
			j.violate("G5", "the status of %s read as fresh for %s", str(r.Numbers[1]), str(r.Numbers[0]))
		}
	}
}

// nodesWereSound is G6, and G11 for handlers that panic, whose failure is a crash; the rest of G4; and growth.
func (j *judge) nodesWereSound() {
	for _, r := range j.said[Failed][""] {
		j.violate("G6 or G11", "%s failed: %s", r.Process, r.Error)
	}
	for _, r := range j.said[Stopped][""] {
		if r.Numbers[1] > 0 {
			j.violate("G4", "%s left goroutines: %s", r.Process, r.Error)
		}
	}
	for i, what := range []struct {
		name  string
		slack int64
	}{
		{name: "goroutines", slack: 40},
		{name: "heap", slack: 2 << 20},
	} {
		if early, late := j.Growth(i); late > early*3/2+what.slack {
			j.violate("growth", "the survivor's %s went from %s to %s", what.name, str(early), str(late))
		}
	}
}

// Growth returns the medians of the survivor's goroutines (0) or heap (1), in the second
// and the last quarter of the run.
func (h History) Growth(measure int) (early, late int64) {
	var values []int64
	for _, r := range h.Reports {
		if r.Kind == Measured && r.Process == Survivor {
			values = append(values, r.Numbers[measure])
		}
	}
	n := len(values) / 4
	if n == 0 {
		return 0, 0
	}
	return slices.Sorted(slices.Values(values[n : 2*n]))[n/2], slices.Sorted(slices.Values(values[len(values)-n:]))[n/2]
}
