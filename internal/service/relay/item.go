package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"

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
		w, err = t.readSignal(it, request)
	default:
		err = check.Refuse("its sort is not job, event or signal")
	}
	it.write = kv.Reveal(w)
	it.write.Err = cmp.Or(unopened, err, it.write.Err)
	return it
}

func decode[T any](request []byte) (value T, _ error) {
	err := field.Decode(request, reflect.ValueOf(&value).Elem())
	return value, err
}

func (t *term) readJob(ctx context.Context, known kinds.Known, it *item, request []byte) (store.Write, error) {
	given, err := decode[api.NewJob](request)
	if err == nil {
		err = kinds.CheckNesting(&given.Work)
	}
	if err != nil {
		return store.Write{}, err
	}
	whole := given.Job()
	if !it.FromGo {
		whole, err = known.Complete(ctx, whole, "")
	}

	origin := &engine.Origin{Enqueued: it.Created}
	if given.ID == "" { // unless someone has mended the row since
		origin.ID = it.GeneratedID
	}
	job := kv.With(whole, origin)
	job.Queue = cmp.Or(job.Queue, scheduler.DefaultQueue)
	it.lines = linesOfJob(job, cmp.Or(origin.ID, job.ID))
	if len(request) > payload.MaxOutput {
		it.room = jobs.NewQueue(t.db.Root(), job.Queue).Room(job.Kind, job.Tenant)
	}
	return t.jobs.EnqueueWrite(job), err
}

func (t *term) readEvent(it *item, request []byte) (store.Write, error) {
	given, err := decode[api.NewEvent](request)
	if err != nil {
		return store.Write{}, err
	}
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

func (t *term) readSignal(it *item, request []byte) (store.Write, error) {
	given, err := decode[api.NewSignal](request)
	if err != nil {
		return store.Write{}, err
	}
	queue := t.jobs.Queue(given.Queue)
	it.lines = lines{runKey: runKey(queue.Name(), given.ID)}
	return workflow.NewSignal[json.RawMessage](given.Signal).SendWrite(queue.Job(given.ID), given.Payload), nil
}
