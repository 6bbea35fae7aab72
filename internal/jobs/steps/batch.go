package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// The members of a batch that go in one commit: few enough for etcd's default limits. To restart a job
// takes more operations than to enqueue one.
const (
	membersPerCommit  = 30
	restartsPerCommit = 15
	bytesPerCommit    = 512 << 10
)

// CallBatch enqueues jobs, which are all of the given queue, as a new batch. The record that it returns says how that has
// ended, also if it has failed.
func (r *Run) CallBatch(ctx context.Context, name, queue string, jobs []schema.Template) (schema.StepRecord, error) {
	return r.take(ctx, request{name: name, kind: schema.BatchStep, hasResult: true}, func(s *step) error {
		switch {
		case s.isNew:
			return s.startBatch(queue, jobs)
		case s.Child.GivenUp != "":
			return s.awaitGivenUp()
		case !s.Child.Closed:
			return s.fill(jobs)
		}
		return s.collect(nil)
	})
}

// startBatch records the step together with its batch.
//
// A step that is resumed takes its earlier batch up again, so that the members which have succeeded do not run. One
// that is repeated makes a new batch, whose members take the places of the earlier ones.
func (s *step) startBatch(queue string, jobs []schema.Template) error {
	for i := range jobs {
		if err := s.run.checkKeyIsFree(&jobs[i]); err != nil {
			return s.failToStart(fmt.Errorf("job %d: %w", i, err))
		}
	}
	var e Entry
	earlier, redo := s.earlierChild()
	if earlier != nil {
		var err error
		e.Received, err = s.run.takeReport(earlier)
		if err != nil {
			return s.run.abandon(err)
		}
	}
	if outcome := decodeReport(e.Received); redo == schema.Resume && outcome.State == schema.Succeeded && earlier.Closed {
		s.Child = earlier
		return s.settle(outcome, nil, e.Received)
	}

	parent := s.newChild(queue)
	switch {
	case earlier == nil:
		s.Child.Name = "run-" + kv.Nonce()
		e.Batch = &schema.BatchSetup{Parent: parent}
	case redo == schema.Resume:
		s.Child.Queue = earlier.Queue
		s.Child.Name = earlier.Name
		s.Child.Added = earlier.Added
		s.Child.Redo = earlier.Redo
		s.Child.Reopened = true
		e.Reopen = parent
	default:
		s.Child.Name = familyOf(earlier.Name) + "+" + strconv.Itoa(int(s.Seq))
		s.Child.Redo = redo
		e.Batch = &schema.BatchSetup{Parent: parent}
	}
	return s.start(e, func() error { return s.fill(jobs) })
}

// familyOf is what the names of all the batches of one step start with.
func familyOf(batch string) string {
	family, _, _ := strings.Cut(batch, "+")
	return family
}

// fill adds the jobs that the step's batch still lacks, and closes it. The step's record counts them in the
// same commits, so another attempt goes on where this one ends.
func (s *step) fill(jobs []schema.Template) error {
	r := s.run
	if s.Child.Reopened {
		if err := r.Journal.RetryMembers(r.ctx, &s.Step); err != nil {
			return r.abandon(err)
		}
	}
	ids, err := s.memberIDs(jobs)
	if err != nil {
		return r.abandon(err)
	}
	for !s.Child.Closed {
		before := s.Child
		s.Child = new(*before)
		s.Child.Reopened = false
		members, err := s.nextMembers(jobs, ids)
		if err == nil {
			err = s.saveMembers(members)
		}
		refused, isRefused := errors.AsType[*Refused](err)
		switch {
		case isRefused && errors.Is(err, kv.ErrConflict):
			return s.park(r.now()) // an earlier member has changed, so the next attempt looks again
		case isRefused:
			s.Child = new(*before)
			s.Child.GivenUp = schema.ErrorText(refused.Error())
			if err := s.save(Entry{}); err != nil {
				return err
			}
			return s.awaitGivenUp()
		case err != nil:
			return err
		}
	}
	return s.park(0)
}

// saveMembers closes the batch if there are no more.
func (s *step) saveMembers(members []NewJob) error {
	if len(members) > 0 {
		s.Child.Added += len(members)
		return s.save(Entry{Children: members})
	}
	s.Child.Closed = true
	return s.save(Entry{Batch: &schema.BatchSetup{Close: true}})
}

// memberIDs gives each job that has no id one which depends on what the job is. So a step that is repeated finds its earlier
// members again, even if its list has changed. As with a single child, only an ordinary job gets a new id when the step is renewed.
func (s *step) memberIDs(jobs []schema.Template) ([]string, error) {
	ids := make([]string, len(jobs))
	seen := map[string]int{}
	for i := range jobs {
		t := &jobs[i]
		edition := strconv.Itoa(int(s.Edition))
		if t.Workflow {
			edition = ""
		}
		what, err := s.run.Journal.Digest(s.run.ctx, schema.Digest(familyOf(s.Child.Name), edition, t.Kind, t.Tenant, string(t.Args)))
		if err != nil {
			return nil, err
		}
		seen[what]++
		ids[i] = cmp.Or(t.ID, what+"-"+strconv.Itoa(seen[what]))
	}
	return ids, nil
}

// nextMembers returns a commit's worth of the jobs that have not been added.
func (s *step) nextMembers(jobs []schema.Template, ids []string) (members []NewJob, _ error) {
	most := membersPerCommit
	if s.Child.Redo != 0 {
		most = restartsPerCommit
	}
	size := 0
	for i := s.Child.Added; i < len(jobs) && len(members) < most; i++ {
		t := &jobs[i]
		size += t.Size()
		if size > bytesPerCommit && len(members) > 0 {
			break
		}
		t.Queue = s.Child.Queue
		t.Batch = s.Child.Name
		member := s.newJob(t, strconv.Itoa(i))
		member.Job.ID = ids[i]
		members = append(members, member)
	}
	if s.Child.Redo == 0 || len(members) == 0 {
		return members, nil
	}
	return members, s.findEarlierMembers(members, ids[s.Child.Added:][:len(members)])
}

// findEarlierMembers has each member take the place of the job that an earlier batch of the step has left under its id.
func (s *step) findEarlierMembers(members []NewJob, ids []string) error {
	found, err := s.run.Journal.ReadJobs(s.run.ctx, s.Child.Queue, ids...)
	if err != nil {
		return s.run.abandon(err)
	}
	for i := range members {
		m := &members[i]
		old := found[m.Job.ID]
		if m.Template.Workflow && (old == nil || old.Trimmed) && s.Child.Redo != schema.Resume && !s.mayReplaceRun(s.Child.Redo) {
			return &Refused{Err: errRunIsGone(m.Job.ID)}
		}
		if old != nil && (m.Template.ID == "" || familyOf(old.Batch) == familyOf(s.Child.Name)) && old.Batch != s.Child.Name {
			m.Old = old
			m.Redo = s.Child.Redo
		}
	}
	return nil
}

// awaitGivenUp cancels a batch that could not be filled, and waits for the members that it has.
func (s *step) awaitGivenUp() error {
	if err := s.run.Journal.CancelChild(s.run.ctx, &s.Step); err != nil {
		return s.run.abandon(err)
	}
	return s.collect(nil)
}
