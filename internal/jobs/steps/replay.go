package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/payload"
)

// A replay is what calling the function again has found, without advancing any step.
type replay struct {
	undos map[string]*undo
	// end says why the function went no further.
	end string
}

// findUndos replays the function as far as the run has come, and records the undos that it registers there, if
// they are not recorded yet.
//
// If the code has since gained a step, the replay stops there, perhaps short of undos that the run owes. The new step
// must not run, so a second replay passes over it, but only if it has no result. An undo that was made from an
// invented result could do anything.
func (a *attempt) findUndos() (replay, error) {
	found := replay{undos: map[string]*undo{}}
	r := a.newRun(replaying)
	found.end = r.replay()
	if payload.ShouldWait(r.broken) {
		return replay{}, r.broken
	}
	for _, u := range r.undos {
		found.undos[u.Name] = u
	}
	if r.unasked() > 0 || len(r.sought) > 0 {
		further := a.newRun(skipping)
		found.end = further.replay()
		for _, u := range further.undos {
			if !u.isNew || u.precedesRecorded {
				found.undos[u.Name] = u
			}
		}
		if payload.ShouldWait(further.broken) {
			return replay{}, further.broken
		}
		if further.replayed > r.replayed {
			r = further
		}
	}
	if a.ctx.Err() != nil {
		return replay{}, context.Cause(a.ctx)
	}

	live, notes := a.history.live()
	if missed := r.missedOldStep(live); missed != "" && !notes.Adopted {
		return replay{}, blocked(fmt.Sprintf("it began before undos were recorded, so its code must reach them all, but it %s: %s", missed, found.end))
	}
	return found, a.recordFound(found, live, notes)
}

// replay calls the function, and says why it went no further.
func (r *Run) replay() (end string) {
	_, err := r.call()
	err = cmp.Or(r.broken, r.fatal, err)
	switch {
	case r.broken == nil && r.stoppedAt != "":
		return fmt.Sprintf("the code first needs the result of step %q, which this run has not recorded", r.stoppedAt)
	case err != nil && !errors.Is(err, ErrParked) && r.Call.IsPrivate:
		r.Call.Logger("").Warn("the code fails before it reaches its undos", zap.Error(err))
		return "the code first fails, with an error that is in the run's log"
	case err != nil && !errors.Is(err, ErrParked):
		line, _, _ := strings.Cut(err.Error(), "\n")
		return "the code first fails with: " + line
	}
	return "the code has dropped it, renamed it, or moved it further on"
}

// isInTheWay reports whether a replay that stopped at this step could miss an undo. The caller holds the mutex.
func (r *Run) isInTheWay(s *step) bool {
	switch {
	case s.State == schema.Succeeded || len(r.asked) > 2*MaxSteps:
		return false
	case s.isNew:
		return r.unasked() > 0 || len(r.sought) > 0
	}
	// It has failed, or waits. If the run registered an undo before that, the step has been put in front of that undo since.
	for _, order := range r.sought {
		if order < s.Seq {
			return true
		}
	}
	return false
}

// missedOldStep says which step of format 2 the function has not reached, if an undo could lie before or just after
// that. That format marked the steps which came after an undo, and recorded nothing more.
func (r *Run) missedOldStep(live []schema.Step) string {
	for i := range live {
		switch s := &live[i]; {
		case s.AfterUndo && !r.asked[s.Name]:
			return fmt.Sprintf("does not reach step %q", s.Name)
		case s.AfterUndo && len(r.undos) == 0:
			return fmt.Sprintf("has no undo before step %q", s.Name)
		case i == len(live)-1 && s.State == schema.Succeeded && s.Kind != schema.UndoStep && !r.asked[s.Name] && r.history.isOfFormat2():
			return fmt.Sprintf("does not reach step %q", s.Name)
		}
	}
	return ""
}

// recordFound records the undos that only a replay has shown.
func (a *attempt) recordFound(found replay, live []schema.Step, notes schema.RunNotes) error {
	var lastSeq int32
	for i := range live {
		if live[i].Kind != schema.UndoStep {
			lastSeq = live[i].Seq
		}
	}
	bySeq := func(a, b *undo) int { return cmp.Compare(a.Seq, b.Seq) }
	for _, u := range slices.SortedFunc(maps.Values(found.undos), bySeq) {
		// One that has run is owed again only if the run has gone forward since.
		isDone := u.setAside.State == schema.Succeeded && u.setAside.Seq > lastSeq
		if !u.isNew || isDone {
			continue
		}
		if err := a.history.save(a.ctx, &Entry{Step: &u.Step}); err != nil {
			return err
		}
	}
	if !schema.HasUnrecordedUndos(live, notes) {
		return nil
	}
	notes.Adopted = true
	return a.history.saveNotes(a.ctx, notes)
}
