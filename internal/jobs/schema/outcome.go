package schema

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

// An outcome is how a job ends for good.
type outcome struct {
	state      State
	at         stamp.Time
	node       string // that records it
	noFollowUp bool
	forced     bool    // a run gets it at once, whatever it owes
	run        *RunEnd // if the attempt of a run has carried it out
}

// A Change is a job's next state, ready to commit: the write of the job itself and, if the
// state is a final outcome, the writes that tell its parent and enqueue its follow-up.
type Change struct {
	// Write stores the job's state, under the guards that allow the change.
	Write kv.Write

	notify   []kv.Write // its parent, if it has one
	followUp *followUp
	more     []kv.Op // see [Change.With]
}

type followUp struct {
	enqueue kv.Write
	// unnamed is enqueue with a generated id.
	unnamed func() kv.Write
	// skip returns the job's own write again, with an error that says why it has no follow-up.
	skip func(cause error) (w kv.Write, why string)
}

// finish is the one function through which a job gets a final outcome. guarded has the guards
// that allow it: an attempt's fence, or a compare of the record's revision.
//
// A run that must undo its steps first is only sent on its way to the outcome, and comes here again.
func (q Queue) finish(guarded kv.Write, j FullJob, o outcome) Change {
	if j.mustUndo(o) {
		j.beginEnding(o)
		return Change{Write: q.storeState(guarded, &j)}
	}
	if j.Run != nil {
		j.endPass(o)
	}
	guarded = q.asMember(guarded, j.Batch)
	guarded.Ops = q.releaseClaim(guarded.Ops, &j.Record)
	j.Debounce = ""
	j.State = o.state
	j.Finished = o.at
	change := q.storeAndReport(guarded, &j)
	next, option := j.followUp()
	if next != nil && !o.noFollowUp {
		change.followUp = q.newFollowUp(guarded, j, o, next, option)
	}
	return change
}

// storeAndReport stores a job's state, and tells its parent if the job is now over. A job that is cancelled
// while it runs is over only once its handler has returned, so its parent does not undo an effect that has yet to land.
func (q Queue) storeAndReport(guarded kv.Write, j *FullJob) Change {
	change := Change{Write: q.storeState(guarded, j)}
	if j.Parent != nil && j.IsOver() {
		change.notify = []kv.Write{j.Parent.notify(q.root, j.Report())}
	}
	return change
}

// followUp returns the job that j's state calls for, if any, and the option that named it.
func (j *FullJob) followUp() (next *Template, option string) {
	switch j.State {
	case Failed, Expired:
		return j.Work.OnFailure, "OnFailure"
	case Cancelled:
		return j.Work.OnCancel, "OnCancel"
	}
	return nil, ""
}

func (q Queue) newFollowUp(guarded kv.Write, j FullJob, o outcome, template *Template, option string) *followUp {
	next := new(*template)
	next.Labels = next.Labels.Over(j.Added.Over(j.Labels))
	if !j.Reopened { // the follow-up of a later outcome is other work
		next.Seed = q.SeedOf(&j).Derive(option)
	}
	return &followUp{
		enqueue: q.enqueueFollowUp(next, o.at),
		unnamed: func() kv.Write {
			t := *next
			t.ID = ""
			return q.enqueueFollowUp(&t, o.at)
		},
		skip: func(cause error) (kv.Write, string) {
			why := fmt.Sprintf("its %s job was not enqueued in queue %q: %v", option, next.Queue, cause)
			j.addError(AttemptError{Attempt: max(j.AttemptNumber()-1, 1), At: o.at, Node: o.node, Text: why})
			guarded.Ops = slices.Clip(guarded.Ops)
			return q.storeState(guarded, &j), why
		},
	}
}

// With returns the change together with one more operation on the job's keys.
func (c Change) With(op kv.Op) Change {
	c.Write.Ops = append(slices.Clip(c.Write.Ops), op)
	c.more = append(slices.Clip(c.more), op)
	return c
}

// IsOneWrite reports whether the change is no more than [Change.Write].
func (c Change) IsOneWrite() bool { return c.followUp == nil && c.notify == nil }

// OnlyRecord reports whether the change writes one key, the job's record.
func (c Change) OnlyRecord() bool { return c.IsOneWrite() && len(c.Write.Ops) == 1 }

// Commit passes the change's writes to commit, the job's own first.
//
// A follow-up never stands in the way of an outcome. If it is refused, the outcome is committed
// without it, and the job's errors say why.
func (c Change) Commit(log *zap.Logger, commit func(writes ...kv.Write) (int64, error)) (int64, error) {
	writes := append([]kv.Write{c.Write}, c.notify...)
	if c.followUp == nil {
		return commit(writes...)
	}
	enqueue := c.followUp.enqueue
	revision, err := commit(append(writes, enqueue)...)
	if refusal, refused := errors.AsType[*kv.Refusal](err); refused && refusal.Write == enqueue.String() && errors.Is(err, ErrIDTaken) {
		enqueue = c.followUp.unnamed() // what has its id is other work
		revision, err = commit(append(writes, enqueue)...)
	}
	refusal, refused := errors.AsType[*kv.Refusal](err)
	followUpRefused := refused && refusal.Write == enqueue.String()
	if !followUpRefused && !errors.Is(err, check.ErrTooLarge) {
		return revision, err
	}
	alone, why := c.followUp.skip(err)
	alone.Ops = append(alone.Ops, c.more...)
	writes[0] = alone
	revision, err = commit(writes...)
	if err == nil {
		log.Warn("a follow-up was not enqueued: give it an id that is free, or none", zap.String("job", alone.Name), zap.String("why", why))
	}
	return revision, err
}
