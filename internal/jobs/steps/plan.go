package steps

import (
	"cmp"
	"math"
	"slices"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// A RetryPlan is what a manual retry does to a run's steps.
type RetryPlan struct {
	// Undos is those that run first, in that order.
	Undos []schema.Step
	// Ending, if it is set, is the outcome that the run has after them. It does not go forward.
	Ending schema.State
	// Steps is those that are then done again, in the order in which they began.
	Steps []RedoneStep
	// Incomplete says that the run has undos which are not recorded, and which may run too.
	Incomplete bool

	notes schema.RunNotes // once the retry is carried out
}

// A RedoneStep is a step that a retry sets aside.
type RedoneStep struct {
	schema.Step
	Redo schema.Redo
}

// PlanRetry works out a retry from what is stored. It does no I/O.
//
// An undo is due if the run has begun to undo, or if its step is to be repeated. If the run did not get through its
// undos and no step is named, only those run: a retry of all dead letters must not revive an order that was cancelled.
//
// Otherwise a step is
//   - renewed if it is the named one, or its undo is due. Only these get new ids;
//   - repeated if it began after the named one;
//   - resumed if it was waiting, or its failure ended the run. A failure that the function has dealt with stays, or the
//     run would take both ways.
func PlanRetry(stored []schema.Step, run schema.RunState) RetryPlan {
	p := newPlanner(stored, run)
	plan := RetryPlan{notes: p.old}
	plan.notes.Pass = run.Pass
	plan.Incomplete = schema.HasUnrecordedUndos(p.live, p.old) && (p.ending != "" || run.Owed != "" || p.from != noStep)
	for _, u := range schema.OwedUndos(p.live) {
		if p.due[u.Name] {
			plan.Undos = append(plan.Undos, u)
		}
	}
	if p.ending != "" && len(plan.Undos) > 0 && run.From == "" && run.Redo == 0 {
		plan.Ending = p.ending
		plan.notes.Undoing = p.ending
		return plan
	}

	plan.notes = schema.RunNotes{Pass: run.Pass, LeastEdition: p.old.LeastEdition, Adopted: p.old.Adopted}
	for _, s := range p.steps {
		redo := max(p.redoOf(&s), p.old.RedoOf(s.Seq))
		if redo == 0 {
			continue
		}
		plan.notes.Void = append(plan.notes.Void, s.Seq)
		switch redo {
		case schema.Repeat:
			plan.notes.Repeated = append(plan.notes.Repeated, s.Seq)
		case schema.Renew:
			plan.notes.Renewed = append(plan.notes.Renewed, s.Seq)
		}
		if s.Kind != schema.UndoStep {
			plan.Steps = append(plan.Steps, RedoneStep{Step: s, Redo: redo})
		}
	}
	return plan
}

// noStep is a [schema.StepRecord.Seq] that comes after all.
const noStep = math.MaxInt32

type planner struct {
	run   schema.RunState
	steps []schema.Step // with those that an earlier retry has set aside
	live  []schema.Step
	old   schema.RunNotes

	from   int32        // the first step to repeat
	ending schema.State // that the run has begun to undo for

	due      map[string]bool // the undos that have run, or are to
	undone   map[string]bool // the steps that came right after those
	firstDue int32           // the least order among them
}

func newPlanner(stored []schema.Step, run schema.RunState) *planner {
	p := &planner{run: run, from: noStep, firstDue: noStep, due: map[string]bool{}, undone: map[string]bool{}}
	p.steps, p.old = schema.SortSteps(stored)
	p.live, _ = schema.LiveSteps(stored)

	seqs := map[string]int32{}
	for i := range p.steps {
		seqs[p.steps[i].Name] = p.steps[i].Seq
	}
	if seq, named := seqs[run.From]; named {
		p.from = seq
	}
	if run.Redo >= schema.Repeat {
		p.from = 0
	}
	if run.From == "" && run.Redo == 0 {
		p.ending = run.Owed
	}
	for i := range p.live {
		p.ending = cmp.Or(p.ending, p.live[i].Ending)
	}

	forked := p.undosBeforeRepeatedBranches()
	for i := range p.live {
		u := &p.live[i]
		isRepeated := u.Order >= p.from || seqs[u.Before] >= p.from || forked[u.Name]
		if u.Kind == schema.UndoStep && (p.ending != "" || u.State != schema.Registered || isRepeated) {
			p.due[u.Name] = true
			p.undone[u.Before] = true
			p.firstDue = min(p.firstDue, u.Order)
		}
	}
	return p
}

// undosBeforeRepeatedBranches finds the undos that came right before an All, if the first step of any of its branches is repeated.
func (p *planner) undosBeforeRepeatedBranches() map[string]bool {
	found := map[string]bool{}
	for i := range p.steps {
		if s := &p.steps[i]; s.Next && s.Seq >= p.from {
			found[s.Undo] = true
		}
	}
	// A step names only the last of the undos that were registered in a row.
	var later *schema.Step
	for i, u := range slices.Backward(p.live) {
		switch {
		case u.Kind != schema.UndoStep || u.Before != "":
			delete(found, u.Name)
		case later != nil && later.Order == u.Order+1 && found[later.Name]:
			found[u.Name] = true
		}
		later = &p.live[i]
	}
	return found
}

// redoOf is zero for a step that stays as it is.
func (p *planner) redoOf(s *schema.Step) schema.Redo {
	if s.Kind == schema.UndoStep {
		if p.due[s.Name] {
			return schema.Renew
		}
		return 0
	}
	isUndone := p.due[s.Undo] || p.undone[s.Name] || s.AfterUndo && s.Seq >= p.firstDue
	_, wasFatal := slices.BinarySearch(p.old.Fatal, s.Seq)
	switch {
	case isUndone || s.Name == p.run.From || p.run.Redo == schema.Renew:
		return schema.Renew
	case s.Seq >= p.from:
		return schema.Repeat
	case s.State == schema.Pending || wasFatal:
		return schema.Resume
	}
	return 0
}
