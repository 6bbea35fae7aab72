package check

import (
	"cmp"
	"slices"
	"strings"
)

// undos is the judge's memory for G16.
type undos struct {
	undone    map[string][]int64 // by run, the tokens of the attempts in which its undo succeeded
	endedWell map[string]bool    // by run, whether its last outcome was success
}

func newUndos() undos { return undos{undone: map[string][]int64{}, endedWell: map[string]bool{}} }

// undoIsOwed is the part of G16 that etcd's history shows. The load forces nothing, and no undo of its fails for good.
func (j *judge) undoIsOwed(c Change) {
	switch {
	case c.Created == 0:
	case isJob(c.Key):
		j.runEndedRightly(c)
	case strings.HasSuffix(dir(c.Key), "/~steps/"):
		is := decode[step](j, c)
		if is.Kind != "undo" || is.State == "registered" {
			return
		}
		id := runOfKey(c.Key)
		j.childrenHaveStopped(id)
		if is.State == "succeeded" && base(c.Key) == Undo {
			j.undone[id] = append(j.undone[id], j.state[runKey(id)].Revision)
		}
	}
}

func (j *judge) runEndedRightly(c Change) {
	was := decode[job](j, j.state[c.Key])
	is := decode[job](j, c)
	if is.Kind != "order" {
		return
	}
	if was.final() && !is.final() {
		j.Retried++
	}
	if is.Run.Blocked.Since != 0 && was.Run.Blocked.Since == 0 {
		j.Blocked++
	}
	if !is.final() || was.final() {
		return
	}
	id := base(c.Key)
	j.endedWell[id] = is.State == "succeeded"
	for key := range j.dirs[StepKey(id, "")] {
		if s := decode[step](j, j.state[key]); s.Kind == "undo" && s.State != "succeeded" && is.State != "succeeded" {
			j.violate("G16", "run %s ended as %s while %s was %s", id, is.State, key, s.State)
		}
	}
}

// childrenHaveStopped checks that no undo comes before the effects that it undoes.
func (j *judge) childrenHaveStopped(run string) {
	for _, name := range []string{"only", "1", "2"} {
		key := runKey(run + "+" + name)
		if child := decode[job](j, j.state[key]); child.State != "" && (!child.final() || child.Worker != "") {
			j.violate("G16", "run %s was being undone while %s had not stopped", run, key)
		}
	}
}

// effectsWereUndone is the part of G16 that an outside system would see, which knows a repeat by the step's id.
func (j *judge) effectsWereUndone() {
	for run, endedWell := range j.endedWell {
		calls := slices.SortedFunc(slices.Values(j.said[Steps][StepKey(run, FirstStep)]), func(a, b Report) int {
			return cmp.Compare(a.Numbers[0], b.Numbers[0])
		})
		record := decode[job](j, j.state[runKey(run)])
		isUnderWay := record.State != "" && !record.final() // after a retry, in a history that has been cut off
		for i, call := range calls {
			// An attempt can undo the step and then call it again, but not the reverse.
			next := slices.IndexFunc(j.undone[run], func(token int64) bool { return token > call.Numbers[0] })
			if i == len(calls)-1 {
				if !endedWell && !isUnderWay && next < 0 {
					j.violate("G16", "run %s did not succeed, and was not undone", run)
				}
				break
			}
			wasUndone := next >= 0 && j.undone[run][next] <= calls[i+1].Numbers[0]
			switch hasNewID := calls[i+1].ID != call.ID; {
			case hasNewID && !wasUndone:
				j.violate("G16", "run %s called its first step under a new id, without its undo between", run)
			case !hasNewID && wasUndone:
				j.violate("G16", "run %s called its first step under the id that it had undone", run)
			}
		}
	}
}
