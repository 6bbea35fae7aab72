package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	hooks "github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/jobs/engine"
	jobs "github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/service/kinds"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// An item is a row on its way to etcd.
type item struct {
	tables.Row
	lines
	// write has an error if the row cannot be read.
	write kv.Write
	// room is the guards on its caps. Only a large row has those.
	room []kv.Guard
	// isDuplicate says that the store has its id already, and isAside that it has been held or refused.
	isDuplicate, isAside bool
	// isUnopened says that it is encrypted, and that this process has failed to decrypt it.
	isUnopened bool
	// id is that of its job or event. meets is that of the one which it is a duplicate of.
	id, meets string
}

var errDisplaced = fmt.Errorf("%w by an earlier job or event, which a restore of etcd has brought back; delete that, and retry the row", scheduler.ErrIDTaken)

// meetID notes that the store has the row's id. If that was not so when the row was first relayed, the row is other work, and must not be dropped.
func (it *item) meetID(reached int64) {
	if it.Ticket <= reached && it.Met == "" {
		it.write.Err = errDisplaced
		return
	}
	it.isDuplicate = true
	it.meets = it.id
}

// read makes the write of a row. Even if that fails, the item has its lines, as far as those can be told.
func (t *term) read(ctx context.Context, known kinds.Known, row tables.Row) *item {
	it := &item{Row: row}
	request := row.Request
	var unopened error
	if len(row.Sealed) > 0 {
		var whole []byte
		whole, unopened = t.envelopes.Open(ctx, row.Sealed)
		if unopened == nil {
			request = whole
		}
	}

	var w store.Write
	var err error
	switch row.Sort {
	case outbox.Job:
		w, err = t.readJob(ctx, known, it, request)
	case outbox.Event:
		w, err = t.readEvent(it, request)
	case outbox.Signal:
		w, err = t.readSignal(ctx, known, it, request)
	default:
		err = check.Refuse("its sort is not job, event or signal")
	}
	it.isUnopened = unopened != nil
	it.write = kv.Reveal(w)
	it.write.Err = cmp.Or(unopened, err, it.write.Err)
	return it
}

func decode[T any](request []byte) (value T, _ error) {
	err := field.Decode(request, reflect.ValueOf(&value).Elem())
	return value, err
}

// complete gives a job from SQL the defaults of its kind.
func (it *item) complete(ctx context.Context, known kinds.Known, given api.NewJob, queue string) (scheduler.Job, error) {
	if err := kinds.CheckNesting(&given.Work); err != nil || it.FromGo {
		return given.Job(), err
	}
	return known.Complete(ctx, given.Job(), queue)
}

func (t *term) readJob(ctx context.Context, known kinds.Known, it *item, request []byte) (store.Write, error) {
	given, err := decode[api.NewJob](request)
	if err != nil {
		return store.Write{}, err
	}
	whole, err := it.complete(ctx, known, given, "")

	// A unique job that has met another is still that one after a restore, even if that has finished by then.
	it.id = cmp.Or(it.Met, given.ID, it.GeneratedID)
	origin := &engine.Origin{ID: it.id, Enqueued: it.Created, Report: it.report}
	job := kv.With(whole, origin)
	job.Queue = cmp.Or(job.Queue, scheduler.DefaultQueue)
	it.lines = linesOfJob(job, it.id)
	if len(request) > payload.MaxOutput {
		it.room = jobs.NewQueue(t.db.Root(), job.Queue).Room(job.Kind, job.Tenant)
	}
	return t.jobs.EnqueueWrite(job), err
}

func (it *item) report(e jobs.Enqueued) {
	it.meets = ""
	if e.Duplicate {
		it.meets = e.ID
	}
}

func (t *term) readEvent(it *item, request []byte) (store.Write, error) {
	given, err := decode[api.NewEvent](request)
	if err != nil {
		return store.Write{}, err
	}
	it.id = cmp.Or(given.ID, it.GeneratedID)
	it.lines = linesOfEvent(given.Topic)
	if len(request) > payload.MaxOutput {
		it.room = []kv.Guard{hooks.NewTopic(t.db.Root(), given.Topic).Gate().Admit()}
	}
	whole, err := given.Event()
	if given.ID == "" {
		whole = kv.With(whole, it.GeneratedID)
	}
	return t.hooks.PublishWrite(whole), err
}

func (t *term) readSignal(ctx context.Context, known kinds.Known, it *item, request []byte) (store.Write, error) {
	given, err := decode[api.NewSignal](request)
	if err != nil {
		return store.Write{}, err
	}
	queue := t.jobs.Queue(given.Queue)
	it.lines = lines{runKey: runKey(queue.Name(), given.ID)}
	options := workflow.SendOptions{RequestID: given.RequestID, NoReuse: given.NoReuse}
	if given.Start != nil {
		start, err := it.complete(ctx, known, *given.Start, queue.Name())
		if err != nil {
			return store.Write{}, err
		}
		options.Start = new(kv.With(start, &engine.Origin{ID: strconv.FormatInt(it.ID, 10), Enqueued: it.Created}))
		it.start = jobs.Digest("start", queue.Name(), start.Tenant, start.Kind)
	}
	return workflow.NewSignal[json.RawMessage](given.Signal).SendWrite(queue.Job(given.ID), given.Payload, options), nil
}
