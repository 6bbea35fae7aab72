package postgres

import (
	"cmp"
	"context"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/workflow"
)

// An Outbox adds work to your transactions. It does not use etcd, so it works while that is down. The zero value is ready, and is safe
// for concurrent use.
//
// Rows that share a concurrency key, a topic or a run are stored in the order in which they were added, unless their transactions
// were open at the same time.
type Outbox struct {
	// MasterKey has the content of each row encrypted. Give the store's, if it has one: without that, the methods fail with [store.ErrNoKey].
	MasterKey store.MasterKey

	enveloper payload.Enveloper
}

// A Receipt names a job or an event, which is stored soon after its transaction has committed. A unique or debounced job
// that meets another does not get that id.
type Receipt struct {
	ID string
	// Queue is empty for an event.
	Queue string
}

// Enqueue checks a job, and adds it to a transaction. Its After and ExpiresAfter count from now, by the database's clock.
func (o *Outbox) Enqueue(ctx context.Context, tx Tx, job scheduler.Job) (Receipt, error) {
	r := row{sort: outbox.Job, generatedID: idUnless(job.ID), owner: tables.OwnedByTenant(job.Tenant)}
	err := cmp.Or(job.Validate(), checkExpiry(job))
	if err == nil {
		err = add(ctx, o, tx, r, api.NewJobOf(job))
	}
	if err != nil {
		return Receipt{}, fmt.Errorf("enqueue a job of kind %.300q: %w", job.Kind, err)
	}
	return Receipt{ID: cmp.Or(job.ID, r.generatedID), Queue: cmp.Or(job.Queue, scheduler.DefaultQueue)}, nil
}

func checkExpiry(job scheduler.Job) error {
	now := time.Now()
	due := now.Add(max(job.After, job.At.Sub(now), 0))
	expires := job.ExpiresAt
	if job.ExpiresAfter > 0 {
		expires = now.Add(job.ExpiresAfter)
	}
	if !expires.IsZero() && !expires.After(due) {
		return check.Refuse("it would expire before its time")
	}
	return nil
}

// Publish checks an event, and adds it to a transaction.
func (o *Outbox) Publish(ctx context.Context, tx Tx, event webhook.Event) (Receipt, error) {
	r := row{sort: outbox.Event, generatedID: idUnless(event.ID), owner: tables.OwnedByTopic(event.Topic)}
	request := bind.Out[api.NewEvent](event)
	request.Bytes = append([]byte{}, event.Payload...) // not nil, which the API takes for {}
	err := event.Validate()
	if err == nil {
		err = add(ctx, o, tx, r, request)
	}
	if err != nil {
		return Receipt{}, fmt.Errorf("publish an event of type %.300q: %w", event.Type, err)
	}
	return Receipt{ID: cmp.Or(event.ID, r.generatedID)}, nil
}

// Signal adds a signal to a transaction: see [workflow.Signal.To]. Its run can be one that the same transaction has enqueued. If the run is
// missing or has ended when the row is relayed, and the signal starts none, the row is refused, and "tenure doctor" shows it.
func (o *Outbox) Signal(ctx context.Context, tx Tx, m workflow.Message) error {
	r := row{sort: outbox.Signal}
	if m.Start != nil {
		r.owner = tables.OwnedByTenant(m.Start.Tenant)
	}
	err := m.Validate()
	if err == nil {
		err = add(ctx, o, tx, r, api.NewSignalOf(m))
	}
	if err != nil {
		return fmt.Errorf("signal run %.300q: %w", m.ID, err)
	}
	return nil
}

// A row is what the table has beside the request.
type row struct {
	sort               outbox.Sort
	generatedID, owner string
}

func idUnless(given string) string {
	if given != "" {
		return ""
	}
	return uuid.Must(uuid.NewV7()).String() // crypto/rand does not fail
}

func add[Request any](ctx context.Context, o *Outbox, tx Tx, r row, request Request) error {
	text, err := lossless.Encode(request, nil)
	if err != nil {
		return check.Invalid(err)
	}
	if !utf8.Valid(text) {
		return check.Refuse("its JSON is not valid UTF-8")
	}
	sealed := []byte{}
	if o.MasterKey != nil {
		sealed, err = o.enveloper.Seal(ctx, o.MasterKey, text)
		text, _ = lossless.Encode(field.WithoutPrivate(request), nil) // it has been written once
	}
	if err != nil {
		return err
	}
	added, err := exec(ctx, tx, tables.Add, string(r.sort), string(text), sealed, r.generatedID, r.owner)
	if err == nil && added == 0 {
		return fmt.Errorf("%w: the store encrypts its payloads, so give the Outbox its MasterKey", store.ErrNoKey)
	}
	return err
}
