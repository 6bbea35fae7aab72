package steps

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// CallJob enqueues a job, once, and waits for its result.
func (r *Run) CallJob(ctx context.Context, name string, job schema.Template, shape handler.Shape) (schema.StepRecord, error) {
	return r.take(ctx, request{name: name, kind: schema.ChildStep, hasResult: true}, func(s *step) error {
		if s.isNew {
			return s.startJob(job, shape)
		}
		return s.collect(shape)
	})
}

// earlierChild returns the child that the step had before a retry, or nil, and how much of that to do again.
func (s *step) earlierChild() (*schema.Child, schema.Redo) {
	child := s.setAside.Child
	switch {
	case child == nil || s.setAside.Kind != s.Kind:
		return nil, 0
	case child.Stale:
		return child, max(s.redo, child.Redo)
	}
	return child, s.redo
}

// startJob records the step together with its child.
//
// After a retry, the earlier child runs again in its place, so that its id and those of its steps go on deduplicating.
// Only an ordinary job whose step is renewed gets a new id.
func (s *step) startJob(t schema.Template, shape handler.Shape) error {
	r := s.run
	if err := r.checkKeyIsFree(&t); err != nil {
		return s.failToStart(err)
	}
	earlier, redo := s.earlierChild()
	old, report, err := r.readEarlier(earlier)
	if err != nil {
		return r.abandon(err)
	}
	outcome := decodeReport(report)
	if old != nil && !old.Trimmed {
		outcome = old.Report()
	}
	succeeded := s.setAside.State == schema.Succeeded || outcome.State == schema.Succeeded
	mayHaveEffects := earlier != nil && (succeeded || earlier.Stale || earlier.Unsettled || outcome.Unsettled)
	switch {
	case old != nil && !old.IsOver():
		return s.park(0) // someone has retried it by itself, and its end wakes the run
	case redo == schema.Resume && outcome.State == schema.Succeeded:
		s.Child = earlier
		return s.settle(outcome, shape, report)
	case t.Workflow && (old == nil || old.Trimmed) && mayHaveEffects && !s.mayReplaceRun(redo):
		return s.failToStart(errRunIsGone(earlier.Name))
	}

	t.Parent = s.newChild(t.Queue)
	child := s.newJob(&t, "")
	isRun := old != nil && old.Run != nil
	if earlier != nil && t.ID == "" && (redo != schema.Renew || isRun) {
		child.Job.ID = earlier.Name
	}
	if old != nil && old.ID == child.Job.ID && earlier.Queue == t.Queue {
		child.Old = old
		child.Redo = redo
		oldArgs, err := r.Journal.OpenOfChild(r.ctx, old.Work.Args)
		if err != nil {
			return r.abandon(err)
		}
		if !bytes.Equal(lossless.Canonical(oldArgs), lossless.Canonical(t.Args)) {
			child.Redo = max(redo, schema.Repeat)
		}
	}
	s.Child.Name = child.Job.ID
	return s.start(Entry{Children: []NewJob{child}, Received: report}, func() error { return s.park(0) })
}

// mayReplaceRun reports whether a new child run may take the place of one that has been deleted. That one can no longer
// undo its own steps, nor keep their ids. So someone else must have answered for it: a person who has named this step,
// or the undo right before this step.
func (s *step) mayReplaceRun(redo schema.Redo) bool {
	if redo != schema.Renew {
		return false
	}
	run := s.run.Call.Run
	var hasOwnUndo bool
	s.run.locked(func() { hasOwnUndo = s.branch.lastUndo != nil && s.branch.lastUndo.Before == s.Name })
	return hasOwnUndo || run.From == s.Name || run.Redo == schema.Renew
}

func errRunIsGone(id string) error {
	return fmt.Errorf("its child, run %q, is no longer stored, so what that did would be done twice; to run it afresh all the same, retry from this step", id)
}

// readEarlier returns the job of an earlier child, and the report that it has left. Either can be nil.
func (a *attempt) readEarlier(child *schema.Child) (job *schema.FullJob, report *schema.Signal, _ error) {
	if child == nil {
		return nil, nil, nil
	}
	jobs, err := a.Journal.ReadJobs(a.ctx, child.Queue, child.Name)
	if err != nil {
		return nil, nil, err
	}
	if found := jobs[child.Name]; found != nil && child.Is(&found.Record) {
		job = found
	}
	report, err = a.takeReport(child)
	return job, report, err
}

// checkKeyIsFree fails if a child could not start until the run that waits for it has ended.
func (a *attempt) checkKeyIsFree(t *schema.Template) error {
	if t.Key == "" || t.KeyLimit > 1 || !slices.Contains(a.Call.Run.HeldKeys, schema.HeldKey(t.Queue, t.Key)) {
		return nil
	}
	return check.Invalid(fmt.Errorf("the child's concurrency key, %q, is held by this run or by one above it, so the child could never start; leave the key off", t.Key))
}

// newChild gives the step a mailbox, and returns its address.
func (s *step) newChild(queue string) *schema.Parent {
	call := s.run.Call
	s.Child = &schema.Child{Queue: queue, Mailbox: schema.Reserved + kv.Nonce()}
	return &schema.Parent{Queue: call.Queue, ID: call.ID, Mailbox: s.Child.Mailbox, Pass: call.Run.Pass, Undo: s.Kind == schema.UndoStep}
}

// newJob makes the step's child, or the member at some place in its batch.
func (s *step) newJob(t *schema.Template, place string) NewJob {
	// A child of a later pass may follow one that has been undone, so it must not share that one's keys.
	t.Seed = schema.Digest(s.id(), strconv.Itoa(int(s.run.Call.Run.Pass)), place)
	t.Tenant = cmp.Or(t.Tenant, s.run.Call.Tenant)
	t.Labels = t.Labels.Over(s.run.Call.AllLabels())
	t.Held = s.run.Call.Run.HeldKeys
	return NewJob{Template: t, Job: t.NewJob(s.run.Journal.Now())}
}

// start records the step together with its child, and goes on with next.
func (s *step) start(e Entry, next func() error) error {
	err := s.save(e)
	refused, isRefused := errors.AsType[*Refused](err)
	switch {
	case isRefused && errors.Is(err, kv.ErrConflict):
		return s.park(s.run.now()) // the earlier child has changed, so the next attempt looks again
	case isRefused:
		return s.failToStart(refused)
	case err != nil:
		return err
	}
	return next()
}

// failToStart fails the step. It goes on remembering its earlier child, for the next retry.
func (s *step) failToStart(cause error) error {
	s.Child = nil
	if earlier, redo := s.earlierChild(); earlier != nil {
		s.Child = new(*earlier)
		s.Child.Redo = redo
		s.Child.Stale = true
	}
	return s.fail(cause.Error())
}

// collect records the child's end, or parks the run until then.
func (s *step) collect(shape handler.Shape) error {
	signal, err := s.run.takeReport(s.Child)
	if err != nil {
		return s.run.abandon(err)
	}
	if signal == nil {
		return s.park(0)
	}
	return s.settle(decodeReport(signal), shape, signal)
}

// settle gives the step the outcome of its child. received is the report to remove from the inbox, if any.
func (s *step) settle(report schema.ChildReport, shape handler.Shape, received *schema.Signal) error {
	r := s.run
	result, badResult := r.Journal.OpenOfChild(r.ctx, report.Result)
	why, badError := r.Journal.OpenOfChild(r.ctx, []byte(schema.ErrorContent(report.Error)))
	if err := cmp.Or(badResult, badError); err != nil {
		return r.abandon(fmt.Errorf("read the report of the child of step %q: %w", s.Name, err))
	}
	s.State = schema.Succeeded
	s.setResult(result, shape)
	switch {
	case s.Child.GivenUp != "":
		s.State = schema.Failed
		s.Result = nil
		s.Error = s.Child.GivenUp
	case report.State != schema.Succeeded:
		s.State = schema.Failed
		s.Error = cmp.Or(string(why), "its outcome is "+string(report.State))
		if s.Kind == schema.BatchStep && s.run.Call.Run.Pass > 0 {
			s.Error += "; a retry runs only those that are still stored, and one from this step runs all its jobs"
		}
		s.Child = new(*s.Child)
		s.Child.Unsettled = report.Unsettled
	}
	return s.save(Entry{Received: received})
}

// decodeReport returns a zero report for nil.
func decodeReport(signal *schema.Signal) (report schema.ChildReport) {
	if signal == nil {
		return report
	}
	if err := lossless.Unmarshal(signal.Payload, &report); err != nil {
		return schema.ChildReport{Error: "its report does not decode: " + err.Error()}
	}
	return report
}

// takeReport returns the signal that says how a child has ended, or nil.
func (a *attempt) takeReport(child *schema.Child) (*schema.Signal, error) {
	signal, _, err := a.inbox.take(a.ctx, func(signal *schema.Signal) bool { return signal.Name == child.Mailbox })
	return signal, err
}
