package main

import "github.com/tenure/tenure/internal/tools/faults/check"

// A tally adds up what several seeds did. The zero value is ready to use.
type tally struct {
	byFault   map[fault]int
	byRequest map[requestKind]int

	seeds, jobs, ticks, events, batches, runs, retried, blocked, acts, bulky int
}

func (t *tally) add(made []choice, verdict check.Verdict) {
	if t.seeds == 0 {
		t.byFault = map[fault]int{}
		t.byRequest = map[requestKind]int{}
	}
	for _, c := range made {
		t.byFault[c.fault]++
		t.byRequest[c.kind]++
	}
	t.seeds++
	t.jobs += verdict.Jobs
	t.ticks += verdict.Ticks
	t.events += verdict.Events
	t.batches += verdict.Batches
	t.runs += verdict.Runs
	t.retried += verdict.Retried
	t.blocked += verdict.Blocked
	t.acts += verdict.Acts
	t.bulky += verdict.Bulky
}

func (t *tally) count() (faults int) {
	for _, n := range t.byFault {
		faults += n
	}
	return faults
}
