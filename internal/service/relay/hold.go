package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/outbox"
	"github.com/tenure/tenure/internal/outbox/tables"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

// A hold is a line of rows that wait for one thing, such as room in a queue. They are tried again in the order of their ids.
type hold struct {
	why string
	// window is how many rows are released next, at due. It is one after a failure, and grows while there is none.
	window   int
	due      time.Time
	failures int
}

// holds has them by their names, which are digests.
type holds map[string]*hold

func newHolds(names []string) holds {
	all := holds{}
	for _, name := range names {
		all.ensure(name)
	}
	return all
}

func (all holds) ensure(name string) *hold {
	if all[name] == nil {
		all[name] = &hold{window: 1}
	}
	return all[name]
}

// fail notes that a row of a hold has been tried in vain.
func (all holds) fail(name, why string) {
	h := all.ensure(name)
	h.why = why
	h.window = 1
	h.failures++
	// Each try rewrites a row, so the more holds there are, the less often each is tried.
	longest := min(max(2*time.Second, time.Duration(len(all))*50*time.Millisecond), time.Minute)
	h.due = time.Now().Add(backoff.Delay(h.failures, longest/40, longest))
}

// The most that is released for one batch, so that new rows have their share of it.
const (
	maxReleases = 8
	maxReleased = tables.BatchRows / 2
)

// release has the first rows of some holds that are due wait again.
func (all holds) release(ctx context.Context, holder *tables.Holder) error {
	releases := 0
	room := maxReleased
	for name, h := range all {
		if releases == maxReleases || room == 0 {
			break
		}
		if time.Now().Before(h.due) {
			continue
		}
		released, err := holder.Release(ctx, name, min(h.window, room))
		if err != nil {
			return err
		}
		if released == 0 {
			delete(all, name)
		}
		if h.window > 1 {
			h.failures = 0
		}
		h.window = min(8*h.window, maxReleased)
		releases++
		room -= int(released)
	}
	return nil
}

// reasons is some of those for which rows are held.
func (all holds) reasons() (texts []string) {
	for _, h := range all {
		if h.why != "" {
			texts = append(texts, h.why)
		}
	}
	slices.Sort(texts)
	texts = slices.Compact(texts)
	return texts[:min(len(texts), outbox.MaxShown)]
}

// lines is the names of all that a row can wait behind. Any can be empty.
type lines struct {
	// These are holds: for its queue or topic, for its tenant, and for its dead letters.
	place, tenant, source string
	// These keep it behind an earlier row, in whichever hold that is.
	orderKey, runKey string
	// start is the hold of a signal that lacks the room to start its run. No other waits behind it untried, since runs that fill a queue may need their signals.
	start string
}

func (l lines) all() []string {
	return slices.DeleteFunc([]string{l.orderKey, l.runKey, l.place, l.tenant, l.source}, func(name string) bool { return name == "" })
}

func linesOfJob(job scheduler.Job, id string) lines {
	l := lines{
		place:  schema.Digest("queue", job.Queue),
		tenant: schema.Digest("tenant", job.Queue, job.Tenant),
		source: schema.Digest("source", job.Queue, job.Tenant, job.Kind),
		runKey: runKey(job.Queue, id),
	}
	switch {
	case job.Key != "":
		l.orderKey = schema.Digest("key", job.Queue, job.Key)
	case job.DebounceKey != "":
		l.orderKey = schema.Digest("debounce", job.Queue, job.Tenant, job.Kind, job.DebounceKey)
	}
	return l
}

func runKey(queue, id string) string { return schema.Digest("job", queue, id) }

// linesOfEvent keeps all the events of a topic in order, since a webhook can want that whatever their keys.
func linesOfEvent(topic string) lines {
	return lines{place: schema.Digest("topic", topic), orderKey: schema.Digest("events", topic)}
}

// holdFor returns the hold of a row that has failed, or nothing if trying again would not help.
func (it *item) holdFor(failure error) string {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(failure, target) })
	}
	switch {
	case it.start != "" && is(scheduler.ErrQueueFull):
		return it.start
	case is(scheduler.ErrTenantFull):
		return it.tenant
	case is(scheduler.ErrDeadLettersFull):
		return it.source
	case is(scheduler.ErrQueueFull, webhook.ErrTopicFull):
		return it.place
	case is(store.ErrNotFound) && it.Sort != outbox.Signal: // its queue or topic is being deleted, and can be made anew after that
		return it.place
	case is(store.ErrInvalid, store.ErrTooLarge, store.ErrCorrupt, store.ErrNotFound, scheduler.ErrIDTaken, scheduler.ErrBatchClosed, scheduler.ErrState):
		return ""
	}
	// No other row joins such a hold unless it has failed too, or shares a key.
	if it.isUnopened {
		return schema.Digest("envelope", failure.Error()) // which names the master key
	}
	return schema.Digest("other", string(api.CodeOf(failure)))
}
