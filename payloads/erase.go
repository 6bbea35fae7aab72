package payloads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// EraseOptions say how to erase a tenant. The zero value works.
type EraseOptions struct {
	// SkipUndos deletes the tenant's runs at once. By default they are cancelled, and their undos run first.
	SkipUndos bool
	// Patience is how long to wait for handlers that are running, for undos and for the archive. The default is 30 s.
	Patience time.Duration
}

// An Erasure says what one call of [EraseTenant] has done.
type Erasure struct {
	Jobs, Schedules, Batches, Webhooks, Topics, Blobs int
	// Rows counts those of outboxes.
	Rows         int
	KeyDestroyed bool
	// Unreached says in words what is left of the tenant, and what would remove that.
	Unreached []string
}

// EraseTenant cancels a tenant's work in all queues, and deletes its jobs and runs with their logs, its schedules, and the follow-ups
// that batches hold for it. It deletes the tenant's topics, with their events and webhooks. It does all that in etcd, the archive and the outboxes. Then it
// destroys the tenant's data key, and deletes its blobs without waiting for backups to age.
//
// It takes many commits. If it fails, as with [scheduler.ErrState] for a run that has yet to finish its undos, call it again. Stop whatever
// enqueues for the tenant first, since new work starts the tenant afresh.
func EraseTenant(ctx context.Context, jobs *scheduler.Scheduler, hooks *webhook.Registry, tenant string, o EraseOptions) (Erasure, error) {
	if jobs == nil || hooks == nil {
		return Erasure{}, check.Refuse("the scheduler or the registry is nil")
	}
	o.Patience = cmp.Or(o.Patience, 30*time.Second)
	e := &eraser{EraseOptions: o, db: kv.Reveal(jobs).DB, jobs: jobs, hooks: hooks, tenant: tenant}
	err := errors.Join(check.Name("the tenant's name", tenant), check.AtLeast("Patience", o.Patience, 0))
	if err == nil {
		err = e.erase(payload.WithoutBlobs(ctx))
	}
	if err != nil {
		return e.done, fmt.Errorf("erase tenant %.300q: %w", tenant, err)
	}
	return e.done, nil
}

type eraser struct {
	EraseOptions
	db     *kv.DB
	jobs   *scheduler.Scheduler
	hooks  *webhook.Registry
	tenant string
	done   Erasure

	hasOutbox bool
}

func (e *eraser) erase(ctx context.Context) (err error) {
	k := payload.Of(e.db)
	// On a full etcd a delete cannot reach the archive.
	if err := e.db.Committer().CheckSpace(ctx); errors.Is(err, store.ErrNoSpace) {
		return fmt.Errorf(`%w; "tenure jobs purge --tenant NAME" works meanwhile, and the erasing does the rest afterwards`, err)
	} else if err != nil {
		return err
	}
	if err := k.CheckBlobs(ctx); err != nil {
		return err
	}
	if err := e.deleteRows(ctx); err != nil {
		return err
	}
	if err := e.deleteAll(ctx); err != nil {
		return err
	}
	e.done.KeyDestroyed, err = k.DestroyKey(ctx, e.tenant)
	if err != nil {
		return err
	}
	if err := e.deleteAll(ctx); err != nil { // what has come meanwhile can no longer be read
		return err
	}
	if err := e.until(ctx, e.checkArchiveIsDone); err != nil {
		return err
	}
	var named int
	e.done.Blobs, named, err = k.EraseBlobs(ctx, e.tenant)
	if err != nil {
		return err
	}
	return e.noteUnreached(ctx, named)
}

// until repeats a step for as long as it fails with [scheduler.ErrState], and the patience lasts.
func (e *eraser) until(ctx context.Context, step func(context.Context) error) error {
	var pace backoff.Loop
	for began := time.Now(); ; {
		err := step(ctx)
		if !errors.Is(err, scheduler.ErrState) || time.Since(began) > e.Patience || !pace.Wait(ctx) {
			return err
		}
	}
}

// deleteRows comes first, since a row that waits would start the tenant afresh, and since the topics say which rows are its own.
func (e *eraser) deleteRows(ctx context.Context) error {
	outboxes, err := outbox.ReadStatuses(ctx, e.db)
	if err != nil || len(outboxes) == 0 {
		return err
	}
	e.hasOutbox = true
	order := outbox.Order{Do: outbox.Erase, Tenant: e.tenant}
	for topic, err := range e.hooks.TopicInfos(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		if topic.Config.Tenant == e.tenant {
			order.Topics = append(order.Topics, topic.Name)
		}
	}
	for _, status := range outboxes {
		deleted, err := outbox.Ask(ctx, e.db, status, order, e.Patience)
		if err != nil {
			return err
		}
		e.done.Rows += int(deleted)
	}
	return nil
}

// deleteAll takes the topics last, since an undo can publish.
func (e *eraser) deleteAll(ctx context.Context) error {
	if err := e.until(ctx, e.deleteFromQueues); err != nil {
		return err
	}
	return e.deleteTopics(ctx)
}

// deleteFromQueues fails with [scheduler.ErrState] if it has found anything, since a cancel can enqueue a follow-up in a queue that it has passed.
func (e *eraser) deleteFromQueues(ctx context.Context) error {
	before := e.done.Jobs
	queues, err := e.jobs.Queues(ctx)
	if err != nil {
		return err
	}
	var left error
	for _, q := range queues {
		err := e.deleteFromQueue(ctx, q)
		if err != nil && !errors.Is(err, scheduler.ErrState) {
			return err
		}
		left = cmp.Or(left, err)
	}
	if left == nil && e.done.Jobs > before {
		return fmt.Errorf("%w: its jobs keep coming; stop what enqueues them, and erase it again", scheduler.ErrState)
	}
	return left
}

func (e *eraser) deleteFromQueue(ctx context.Context, q scheduler.QueueRef) error {
	if err := cmp.Or(e.deleteSchedules(ctx, q), e.deleteFollowUps(ctx, q)); err != nil {
		return err
	}
	if err := e.checkEarlierRuns(ctx, q); err != nil {
		return err
	}
	own := scheduler.Filter{Tenant: e.tenant}
	if _, err := q.CancelAll(ctx, own); err != nil {
		return err
	}
	purge := q.Purge
	if e.SkipUndos {
		purge = q.ForcePurge
	}
	deleted, err := purge(ctx, own)
	e.done.Jobs += deleted
	if err != nil && !errors.Is(err, scheduler.ErrState) {
		return err
	}

	own.SkipArchive = true
	for left, err := range q.Jobs(ctx, own) {
		switch {
		case err != nil:
			return err
		case left.Worker != "" && !left.Workflow:
			return fmt.Errorf("%w: the handler of job %q in queue %q has been cancelled, and has not returned; erase the tenant again once it has", scheduler.ErrState, left.ID, q.Name())
		}
		return fmt.Errorf("%w: job %q in queue %q is %s, and may owe an undo; see that it has a worker and is not paused, and erase the tenant again, or skip its undos, as with --skip-undos", scheduler.ErrState, left.ID, q.Name(), left.State)
	}
	return nil
}

func (e *eraser) deleteSchedules(ctx context.Context, q scheduler.QueueRef) error {
	for s, err := range q.Schedules(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		if s.Job.Tenant != e.tenant {
			continue
		}
		if err := q.Schedule(s.Name).Delete(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		e.done.Schedules++
	}
	return nil
}

// deleteFollowUps deletes a batch that has ended with its follow-ups. Any other may have other tenants' jobs, and only loses those.
func (e *eraser) deleteFollowUps(ctx context.Context, q scheduler.QueueRef) error {
	queue := kv.Reveal(e.jobs).Queue(q.Name())
	followUps, err := queue.Stored.ReadFollowUpsOf(ctx, e.db.Reader(), e.tenant)
	if err != nil {
		return err
	}
	for _, f := range followUps {
		switch err := q.Batch(f.Batch).Delete(ctx); {
		case err == nil:
			e.done.Batches++
		case errors.Is(err, scheduler.ErrState):
			if err := queue.Commit(ctx, f.Delete()); err != nil {
				return err
			}
		case !errors.Is(err, store.ErrNotFound):
			return err
		}
	}
	for row, err := range queue.Rows(ctx, history.RecordQuery{Filter: history.Filter{Sort: history.Batches}, Detail: history.WithParts}) {
		if err == nil && schema.HasFollowUpOf(&row, e.tenant) {
			e.done.Batches++
			deletion := history.Deletion{Sort: history.Batches, Place: row.Queue, ID: row.ID, Incarnation: row.Incarnation}
			err = queue.Commit(ctx, deletion.Put(e.db.Root()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *eraser) deleteTopics(ctx context.Context) error {
	for topic, err := range e.hooks.TopicInfos(ctx) {
		if err != nil && !errors.Is(err, store.ErrCorrupt) {
			return err
		}
		if topic.Config.Tenant != e.tenant {
			continue
		}
		for hook, err := range e.hooks.Webhooks(ctx, webhook.Filter{Topic: topic.Name}) {
			if err == nil {
				err = e.hooks.Webhook(hook.Name).Delete(ctx)
			}
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			e.done.Webhooks++
		}
		if err := e.hooks.Topic(topic.Name).Delete(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		e.done.Topics++
	}
	return nil
}

// checkEarlierRuns fails with [scheduler.ErrState] while the archiver has yet to take a run of the tenant whose id the next has taken. No purge would find that.
func (e *eraser) checkEarlierRuns(ctx context.Context, q scheduler.QueueRef) error {
	queue := schema.NewQueue(e.db.Root(), q.Name())
	for kept, err := range e.db.Reader().Scan(ctx, queue.EarlierSpan()) {
		if err != nil {
			return err
		}
		_, name := queue.ParseKey(kept.Key)
		if _, run, _ := queue.RowOfEarlier(name, kept); run.Tenant == e.tenant {
			return fmt.Errorf(`%w: the archive has yet to take an earlier run %q; see "tenure doctor", and erase the tenant again`, scheduler.ErrState, run.ID)
		}
	}
	return nil
}

// checkArchiveIsDone fails with [scheduler.ErrState] until the archiver has carried out the deletes.
func (e *eraser) checkArchiveIsDone(ctx context.Context) error {
	state, err := history.ReadState(ctx, e.db)
	if err != nil || state.ID == "" {
		return err
	}
	waiting, err := e.db.Reader().Page(ctx, history.DeletionsSpan(e.db.Root()), 1, 0)
	if err == nil && waiting.Count > 0 {
		return fmt.Errorf(`%w: the archive has yet to carry out %d deletes; see "tenure doctor", and erase the tenant again`, scheduler.ErrState, waiting.Count)
	}
	return err
}

func (e *eraser) noteUnreached(ctx context.Context, namedBlobs int) error {
	note := func(text string) { e.done.Unreached = append(e.done.Unreached, text) }
	status, err := payload.Of(e.db).Status(ctx)
	archive, unread := history.ReadState(ctx, e.db)
	if err := cmp.Or(err, unread); err != nil {
		return err
	}
	if status.DataKeys > 0 {
		note("backups from before now, and etcd's log and history, have its content with its wrapped data key: to make those unreadable too, rotate the master key, and destroy the old one")
		note("whatever was stored before the store had its master key, or before a topic had this tenant, is not under that data key, and stays readable in those places")
	} else {
		note("backups from before now have its content in the clear, and so do etcd's log and history, and the free pages of etcd and the archive, until those are overwritten: only encryption prevents that")
	}
	if namedBlobs > 0 {
		note(fmt.Sprintf("%d of its blobs are still named by the work of others, or by new work, and go with that", namedBlobs))
	}
	followed, err := e.findFollowed(ctx)
	if err != nil {
		return err
	}
	if len(followed) > 0 {
		note("the follow-ups that other tenants' work has for it, such as " + strings.Join(followed, ", ") + ": change or delete those, or they enqueue jobs for it")
	}
	if e.hasOutbox {
		note("an outbox's signals, and its jobs that do not name the tenant themselves, until those rows are too old to keep or, if they were refused, until you delete them; and the backups of that database")
	}
	if archive.Detached != "" {
		note("the database of an archive that has been detached")
	}
	note("what its jobs have passed to other tenants' jobs, or to jobs without a tenant; what webhooks' receivers have been sent; and its name and ids in the audit trail and in processes' logs")
	return nil
}

func (e *eraser) findFollowed(ctx context.Context) (all []string, _ error) {
	const most = 10
	queues, err := e.jobs.Queues(ctx)
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		found, err := schema.NewQueue(e.db.Root(), q.Name()).FindFollowed(ctx, e.db.Reader(), e.tenant, most-len(all))
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
