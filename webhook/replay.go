package webhook

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// maxReplays is how many replays of a webhook may be waiting.
const maxReplays = 10_000

// replaysPerCommit is how many one commit adds or drops.
const replaysPerCommit = 30

// A replayer queues replays for one call.
type replayer struct {
	ref Ref
	schema.ReplayBasis
	dues schema.Dues
}

func (w Ref) newReplayer(ctx context.Context) (*replayer, error) {
	h, err := w.read(ctx)
	if err != nil {
		return nil, err
	}
	topic, err := w.r.Topic(h.Topic).read(ctx)
	if err != nil {
		return nil, err
	}
	revision, err := w.r.db.Reader().Now(ctx)
	if err != nil {
		return nil, err
	}
	dues, err := w.stored().ReadDues(ctx, w.r.db.Reader())
	return &replayer{ref: w, ReplayBasis: schema.ReplayBasis{Hook: h, Topic: topic, Turn: revision}, dues: dues}, err
}

// add queues the parts, and returns how many of them it has got through.
func (r *replayer) add(ctx context.Context, parts []schema.Part) (added int, _ error) {
	w := r.ref
	if err := check.Between("the number of replays waiting", len(r.dues.Replays)+len(parts), 0, maxReplays); err != nil {
		return 0, err
	}
	for some := range slices.Chunk(parts, replaysPerCommit) {
		writes, err := w.stored().AddReplays(&r.ReplayBasis, r.dues.Cursor, some)
		if err == nil {
			err = w.r.commit(ctx, writes...)
		}
		if err != nil {
			return added, err
		}
		added += len(some)
	}
	return added, nil
}

// Replay sends the events from one number to another again, both included, without
// moving the cursor. They must be retained, and none may still be waiting to be sent. They go beside
// the webhook's other calls, with the same ids, under the same filter and limits. Those that
// were given up leave [Ref.GivenUp], and return there if they fail again.
func (w Ref) Replay(ctx context.Context, first, last int64) error {
	if last < first {
		return w.wrap("replay to", check.Invalid(fmt.Errorf("the range runs backwards, from %d to %d", first, last)))
	}
	begun := false
	return w.wrap("replay to", kv.RetryOnConflict(ctx, func() error {
		r, err := w.newReplayer(ctx)
		if err != nil {
			return err
		}
		end := r.Topic.End()
		if err := cmp.Or(checkRetained(r.Topic, first, end), checkRetained(r.Topic, last, end)); err != nil {
			return err
		}
		if number := r.dues.Waiting(first, last); number != 0 && !begun {
			return check.Invalid(fmt.Errorf("event %d is still waiting to be sent, so it would arrive twice, and out of order", number))
		}
		parts := schema.PartsOf(first, last, r.dues.Records)
		added, err := r.add(ctx, parts)
		if added > 0 && err != nil {
			begun = true
			first = parts[added].First
		}
		return err
	}))
}

// Count returns how many of the retained events from one number to another the webhook's Types take, and so a replay would send.
func (w Ref) Count(ctx context.Context, first, last int64) (int64, error) {
	h, err := w.read(ctx)
	if err != nil {
		return 0, w.wrap("count the events of", err)
	}
	topic, err := w.r.Topic(h.Topic).read(ctx)
	retained := schema.Loss{First: max(first, topic.First), Last: min(last, topic.Last)}
	if err != nil || retained.Last < retained.First {
		return 0, w.wrap("count the events of", err)
	}
	count, err := w.r.Topic(h.Topic).log().CountWanted(ctx, retained, h.Types)
	return count, w.wrap("count the events of", err)
}

// Resend is [Ref.Replay] for the retained event with an id. It goes ahead of the replays that are waiting.
func (w Ref) Resend(ctx context.Context, id string) error {
	return w.wrap("send an event again to", kv.RetryOnConflict(ctx, func() error {
		r, err := w.newReplayer(ctx)
		if err != nil {
			return err
		}
		event, err := w.r.Topic(r.Hook.Topic).findEvent(ctx, id)
		switch {
		case err != nil:
			return err
		case event.Displaced:
			return check.Refuse("etcd was restored to a time before the event, so it is no longer in its topic: publish it again")
		case event.Number == 0:
			return check.Refuse("the event has no number yet, so it is still to be sent")
		case !r.Hook.Types.Matches(event.Type):
			return check.Invalid(fmt.Errorf("its Types do not take the event's type, %q", event.Type))
		case r.dues.Waiting(event.Number, event.Number) != 0: // and a second call could pass an earlier event
			return check.Refuse("the event is still waiting to be sent")
		}
		r.Turn = 0
		_, err = r.add(ctx, schema.PartsOf(event.Number, event.Number, r.dues.Records))
		return err
	}))
}

// CancelReplays drops the replays that are waiting or under way. What is left of those
// from [Ref.RetryGivenUp] is given up again. It takes many commits, so it can fail
// part-way.
func (w Ref) CancelReplays(ctx context.Context) error {
	return w.wrap("cancel the replays of", kv.RetryOnConflict(ctx, func() (err error) {
		for more := true; more && err == nil; {
			more, err = w.cancelSome(ctx)
		}
		return err
	}))
}

func (w Ref) cancelSome(ctx context.Context) (more bool, err error) {
	h, cursor, err := w.readWithCursor(ctx)
	if err != nil {
		return false, err
	}
	page, err := w.r.db.Reader().Page(ctx, w.stored().ReplaysSpan(), replaysPerCommit, 0)
	if err != nil || len(page.Entries) == 0 {
		return false, err
	}
	writes, err := w.stored().CancelReplays(&h, cursor, page.Entries, w.r.now())
	if err != nil {
		return false, err
	}
	return page.More, w.r.commit(ctx, writes...)
}

// RetryGivenUp replays the events that the webhook gave up, that the topic still retains, and that its Types
// take. It returns how many. They leave [Ref.GivenUp], and return to it if they fail again. It takes many commits,
// so it can fail part-way.
func (w Ref) RetryGivenUp(ctx context.Context) (events int64, err error) {
	err = kv.RetryOnConflict(ctx, func() error {
		r, err := w.newReplayer(ctx)
		if err != nil {
			return err
		}
		parts, counts, err := r.retriable(ctx)
		if err != nil {
			return err
		}
		added, err := r.add(ctx, parts)
		for _, count := range counts[:added] {
			events += count
		}
		return err
	})
	return events, w.wrap("retry what was given up by", err)
}

// retriable returns the records that have events to send, and how many each has.
func (r *replayer) retriable(ctx context.Context) (parts []schema.Part, counts []int64, _ error) {
	log := r.ref.r.Topic(r.Hook.Topic).log()
	for _, e := range r.dues.Records {
		loss, _ := schema.DecodeLoss(e) // a corrupt one has no events
		retained, found := loss.Between(r.Topic.First, loss.Last)
		if !found {
			continue
		}
		count, err := log.CountWanted(ctx, retained, r.Hook.Types)
		if err != nil {
			return nil, nil, err
		}
		if count > 0 {
			parts = append(parts, schema.Part{First: retained.First, Last: retained.Last, Record: e})
			counts = append(counts, count)
		}
	}
	return parts, counts, nil
}
