package webhook

import (
	"cmp"
	"context"
	"slices"

	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/hooks/sender"
	"github.com/tenure/tenure/internal/kv"
)

// A statusRead is a status while it is being read.
type statusRead struct {
	Status
	ref       Ref
	hadReplay bool
	losing    schema.Losing
	err       error // it does not exist, or is corrupt
}

// readStatuses makes at most three reads: of the webhooks, of their topics, and of what waits.
func (r *Registry) readStatuses(ctx context.Context, refs []Ref) ([]*statusRead, error) {
	var spans []kv.Span
	for _, w := range refs {
		spans = append(spans, w.statusSpans()...)
	}
	found, _, err := r.db.Reader().Read(ctx, spans...)
	if err != nil {
		return nil, err
	}
	spansEach := len(spans) / len(refs)
	var all, usable []*statusRead
	for i, w := range refs {
		s := w.decodeStatus(found[i*spansEach : (i+1)*spansEach])
		all = append(all, s)
		if s.err == nil {
			usable = append(usable, s)
		}
	}
	if err := r.addLags(ctx, usable); err != nil {
		return nil, err
	}
	if err := r.addWaiting(ctx, usable); err != nil {
		return nil, err
	}
	for _, s := range all {
		s.err = s.ref.wrap("get the status of", s.err)
		s.Failing = r.unquote(ctx, s.Failing)
		for i := range s.Attempts {
			s.Attempts[i].Excerpt = r.unquote(ctx, s.Attempts[i].Excerpt)
		}
	}
	return all, nil
}

// statusSpans is the webhook's own keys, and then those of its election.
func (w Ref) statusSpans() []kv.Span {
	candidates := sender.Election(w.r.db, &schema.Hook{Name: w.name}).Prefix() + "/"
	return append(w.stored().StateSpans(), kv.Prefix(candidates))
}

// decodeStatus takes what was found in statusSpans.
func (w Ref) decodeStatus(found [][]kv.Entry) *statusRead {
	state := w.stored().DecodeState(found)
	h := &state.Hook
	if state.Err != nil {
		return &statusRead{Status: Status{Info: newInfo(h)}, ref: w, err: state.Err}
	}
	var leader kv.Entry // the oldest of the election's keys
	if candidates := found[len(found)-1]; len(candidates) > 0 {
		leader = slices.MinFunc(candidates, func(a, b kv.Entry) int { return cmp.Compare(a.Created, b.Created) })
	}

	cursor := state.Cursor
	health := state.Health
	s := Status{
		Info:        newInfo(h),
		Fresh:       cursor.Generation == h.Generation,
		Generation:  cursor.Generation,
		Leader:      string(leader.Value),
		Token:       leader.Created,
		Cursor:      cursor.Floor(),
		GivenUp:     cursor.GivenUp,
		Recovered:   cursor.Recovered,
		Held:        int64(cursor.HeldCount()),
		HeldFull:    cursor.HeldFull(new(h.WithDefaults())),
		LastSuccess: health.LastSuccess.Time(),
	}
	s.addFailingCalls(&cursor, &health)
	if health.Blocked.Token == s.Token && health.Blocked.Generation == h.Generation {
		s.Blocked = health.Blocked.Reason
	}
	if !h.Active() {
		s.Fresh = !leader.Exists()
	} else {
		s.NextAttempt = cursor.NextAttempt(w.r.now()).Time()
	}
	for _, a := range health.Attempts {
		s.Attempts = append(s.Attempts, newAttempt(a))
	}
	return &statusRead{Status: s, ref: w, hadReplay: state.HadReplay, losing: cursor.Losing}
}

func (r *Registry) addLags(ctx context.Context, statuses []*statusRead) error {
	var names []string
	for _, s := range statuses {
		if !slices.Contains(names, s.Info.Topic) {
			names = append(names, s.Info.Topic)
		}
	}
	topics, err := schema.ReadTopics(ctx, r.db.Reader(), r.db.Root(), names...)
	if err != nil {
		return err
	}
	for _, s := range statuses {
		topic := topics[slices.Index(names, s.Info.Topic)]
		s.Lag = max(topic.End()-s.Cursor, 0)
		s.err = topic.Err
	}
	return nil
}

// addWaiting reads the replays, the event after the cursor, and the latest loss, of those that have any.
func (r *Registry) addWaiting(ctx context.Context, statuses []*statusRead) error {
	var spans []kv.Span
	var readers []func(kv.Page)
	for _, s := range statuses {
		if s.hadReplay {
			spans = append(spans, s.ref.stored().ReplaysSpan())
			readers = append(readers, func(replays kv.Page) {
				s.Replays = replays.Count
				s.addFailingReplay(schema.DecodeReplay(replays.First()).Open, replays.Count)
			})
		}
		if s.losing.Recent(r.now()) {
			// The latest says best what is wrong. If it has been retried, an earlier one may be left.
			spans = append(spans, s.ref.stored().LossSpan(s.losing.Record), s.ref.stored().LossesFrom(s.losing.First))
			readLoss := func(records kv.Page) {
				loss, _ := schema.DecodeLoss(records.First()) // a corrupt one says nothing
				s.addRecentLoss(loss, s.losing.Since)
			}
			readers = append(readers, readLoss, readLoss)
		}
		if s.Lag > 0 {
			next := s.Cursor + 1
			spans = append(spans, r.Topic(s.Info.Topic).stored().EventSpan(next))
			readers = append(readers, func(segments kv.Page) {
				if e, found := schema.DecodeEvent(segments.First(), next); found {
					s.WaitingSince = e.TimeAt(r.now()).Time()
				}
			})
		}
	}
	pages, err := r.db.Reader().FirstPages(ctx, 1, spans...)
	for i, page := range pages {
		readers[i](page)
	}
	return err
}
