package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
)

// The members of a batch that go in one commit: few enough for etcd's default limits.
const (
	membersPerCommit = 30
	bytesPerCommit   = 512 << 10
)

// CallJob enqueues a job, once, and waits for its result.
func (r *Run) CallJob(ctx context.Context, name string, job schema.Template) (json.RawMessage, error) {
	record, err := r.take(ctx, name, schema.ChildStep, func(s *step) error {
		if !s.isNew {
			return s.collect()
		}
		job.Parent = s.newChild(job.Queue)
		child := s.newJob(&job)
		s.Child.Name = child.Job.ID
		return s.start(Entry{Children: []NewJob{child}}, func() error { return s.park(0) })
	})
	return record.Result, err
}

// CallBatch enqueues jobs, which are all of the given queue, as a new batch. It returns how that has
// ended, also if it has failed.
func (r *Run) CallBatch(ctx context.Context, name, queue string, jobs []schema.Template) (result json.RawMessage, err error) {
	record, err := r.take(ctx, name, schema.BatchStep, func(s *step) error {
		switch {
		case s.isNew:
			parent := s.newChild(queue)
			s.Child.Name = "run-" + kv.Nonce()
			return s.start(Entry{Batch: &schema.BatchSetup{Parent: parent}}, func() error { return s.fill(jobs) })
		case !s.Child.Closed:
			return s.fill(jobs)
		}
		return s.collect()
	})
	return record.Result, err
}

// newChild gives the step a mailbox, and returns its address.
func (s *step) newChild(queue string) *schema.Parent {
	s.Child = &schema.Child{Queue: queue, Mailbox: schema.Reserved + kv.Nonce()}
	return &schema.Parent{Queue: s.run.Call.Queue, ID: s.run.Call.ID, Mailbox: s.Child.Mailbox}
}

func (s *step) newJob(t *schema.Template) NewJob {
	t.Tenant = cmp.Or(t.Tenant, s.run.Call.Tenant)
	return NewJob{Template: t, Job: t.NewJob(s.run.Journal.Now())}
}

// start records the step together with its child, and goes on with next.
func (s *step) start(e Entry, next func() error) error {
	err := s.save(e)
	if refused, ok := errors.AsType[*Refused](err); ok {
		s.Child = nil
		return s.fail(refused.Error())
	}
	if err != nil {
		return err
	}
	return next()
}

// fill adds the jobs that the step's batch still lacks, and closes it. The step's record counts them in the
// same commits, so another attempt goes on where this one ends.
func (s *step) fill(jobs []schema.Template) error {
	for !s.Child.Closed {
		before := s.Child
		s.Child = new(*before)
		var e Entry
		for size := 0; s.Child.Added < len(jobs) && len(e.Children) < membersPerCommit; s.Child.Added++ {
			t := &jobs[s.Child.Added]
			size += t.Size()
			if size > bytesPerCommit && len(e.Children) > 0 {
				break
			}
			t.Queue = s.Child.Queue
			t.Batch = s.Child.Name
			e.Children = append(e.Children, s.newJob(t))
		}
		if len(e.Children) == 0 {
			s.Child.Closed = true
			e.Batch = &schema.BatchSetup{Close: true}
		}
		err := s.save(e)
		if refused, ok := errors.AsType[*Refused](err); ok {
			s.Child = before
			return s.giveUpBatch(refused)
		}
		if err != nil {
			return err
		}
	}
	return s.park(0)
}

func (s *step) giveUpBatch(cause error) error {
	if _, err := s.run.Journal.CancelChild(s.run.ctx, &s.Step); err != nil {
		return s.run.abandon(err)
	}
	return s.fail(cause.Error())
}

// collect records the child's end, or parks the run until then.
func (s *step) collect() error {
	signal, err := s.run.takeReport(&s.Step)
	if err != nil {
		return s.run.abandon(err)
	}
	if signal == nil {
		return s.park(0)
	}
	var report schema.ChildReport
	if err := lossless.Unmarshal(signal.Payload, &report); err != nil {
		report.Error = "its report does not decode: " + err.Error()
	}
	s.State = schema.Succeeded
	s.Result = report.Result
	if report.State != schema.Succeeded {
		s.State = schema.Failed
		s.Error = cmp.Or(report.Error, "its outcome is "+string(report.State))
	}
	return s.save(Entry{Received: signal})
}

// takeReport returns the signal that says how a step's child has ended, or nil.
func (a *attempt) takeReport(s *schema.Step) (*schema.Signal, error) {
	signal, _, err := a.inbox.take(a.ctx, func(signal *schema.Signal) bool { return signal.Name == s.Child.Mailbox })
	return signal, err
}

// hasChild reports whether a step is waiting for a job or a batch.
func hasChild(s schema.Step) bool { return s.State == schema.Pending && s.Child != nil }
