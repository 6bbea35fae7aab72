package archiver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/history/tables"
	hooks "github.com/tenure/tenure/internal/hooks/schema"
	jobs "github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

const (
	// A pass over all that the archive has comes this often, and takes at most a twentieth of the time.
	passEvery = 5 * time.Second
	restFor   = 20
	// settleFor is how long topics' leaders get to let events go, before the archive is squeezed further.
	settleFor = time.Second
)

// A pruner keeps the archive within its retention and its size. It works a step at a time, between the rounds.
//
// For the size, it moves a time forward before which nothing stays, but for what is owed. So the oldest history goes first, of
// whatever queue or topic.
type pruner struct {
	term *term

	bytes, limit, loose int64
	isFull              bool
	hasReachedNow       bool       // the last squeeze has left nothing but what is owed
	tooLargeSince       stamp.Time // zero while the archive is within its size

	due time.Time // the next pass
	// agesFrom is when ages begin to count. They do not at once if this term's clock may be wrong: see [stamp.Probation].
	agesFrom time.Time
	backlog  []tables.Expiry
	gone     map[string]int64 // by topic, the last event that has been put in the backlog

	failed atomic.Pointer[map[string]int64] // by queue
}

func (p *pruner) begin(t *term, lastWritten stamp.Time) {
	p.term = t
	p.gone = map[string]int64{}
	if lastWritten != 0 && stamp.Now().FarAfter(lastWritten) {
		p.agesFrom = time.Now().Add(stamp.Probation)
	}
}

func (p *pruner) deadLetters() map[string]int64 {
	return *cmp.Or(p.failed.Load(), new(map[string]int64))
}

func (p *pruner) isBusy() bool { return len(p.backlog) > 0 || !time.Now().Before(p.due) }

// measure finds the archive's size and its limit. A file may take half of the room that its disk has for it.
func (p *pruner) measure(ctx context.Context) (err error) {
	p.bytes, err = p.term.writer.Bytes(ctx)
	p.limit = p.term.MaxBytes
	if room, known := roomFor(p.term.file); known {
		p.limit = min(p.limit, room/2)
	}
	return err
}

// noteGone has the events deleted that a topic has let go.
func (p *pruner) noteGone(topic hooks.TopicState) {
	if gone := topic.First - 1; gone != p.gone[topic.Name] {
		p.gone[topic.Name] = gone
		p.backlog = append(p.backlog, tables.Expiry{Subject: tables.Subject{Sort: history.Events, Place: topic.Name}, Gone: gone, AsOf: topic.Revision})
	}
}

func (p *pruner) step(ctx context.Context, settingsChanged bool) (err error) {
	if settingsChanged {
		p.due = time.Time{}
	}
	if len(p.backlog) == 0 && !time.Now().Before(p.due) {
		err = p.plan(ctx)
	}
	if err == nil && len(p.backlog) > 0 {
		p.backlog, err = p.term.writer.Expire(ctx, p.backlog)
	}
	return err
}

// plan makes a pass, which fills the backlog.
func (p *pruner) plan(ctx context.Context) error {
	began := time.Now()
	t := p.term
	if err := p.measure(ctx); err != nil {
		return err
	}
	var err error
	p.loose, err = t.writer.Loose(ctx)
	if err != nil {
		return err
	}
	isSqueezing, err := p.squeeze(ctx)
	if err != nil {
		return err
	}
	tallies, err := t.writer.Tallies(ctx)
	if err != nil {
		return err
	}
	s := pass{pruner: p, now: stamp.Now(), longest: t.Keep, queues: map[string]*jobs.Limits{}}
	if err := errors.Join(s.addQueues(ctx, tallies), s.addTopics(ctx, tallies)); err != nil {
		return err
	}
	p.backlog = append(p.backlog, tables.Expiry{Subject: tables.Subject{Sort: history.Audit}, Before: s.before(t.Keep)})
	p.backlog = append(p.backlog, tables.Expiry{Subject: tables.Subject{Sort: history.Samples}, Before: s.olderThan(s.longest)})

	switch {
	case !isSqueezing:
		p.due = time.Now().Add(max(passEvery, restFor*time.Since(began)))
	case s.hasAskedTopics:
		p.due = time.Now().Add(settleFor)
	}
	return s.forgetGaps(ctx)
}

// squeeze takes one step, if the archive is too large. If there is no step left to take, the archive is full.
func (p *pruner) squeeze(ctx context.Context) (isSqueezing bool, _ error) {
	const (
		parts     = 16
		leastStep = 50 * time.Millisecond
	)
	if p.bytes <= p.limit {
		p.isFull = false
		p.hasReachedNow = false
		p.tooLargeSince = 0
		return false, nil
	}
	w := p.term.writer
	oldest, err := w.Oldest(ctx)
	if err != nil {
		return false, err
	}
	now := stamp.Now()
	p.tooLargeSince = cmp.Or(p.tooLargeSince, now)
	// The steps close in on a fixed time. Slow ones would never catch up with the present.
	from := max(w.Squeezed, oldest)
	upTo := from.Add(max(p.tooLargeSince.Sub(from)/parts, leastStep))
	if p.isFull || upTo >= min(p.tooLargeSince, now) {
		upTo = now
	}
	p.isFull = p.isFull || p.hasReachedNow
	p.hasReachedNow = upTo == now
	return !p.isFull, w.Squeeze(ctx, upTo)
}

// A pass works out what is past its retention, from the settings that are in etcd now.
type pass struct {
	*pruner
	now            stamp.Time
	longest        time.Duration
	queues         map[string]*jobs.Limits // nil for one whose settings are corrupt
	hasAskedTopics bool
}

// olderThan is the time before which something has an age.
func (s *pass) olderThan(age time.Duration) stamp.Time {
	if time.Now().Before(s.agesFrom) {
		return 0
	}
	return s.now.Add(-age)
}

// before is the time before which something goes that is kept for so long.
func (s *pass) before(keep time.Duration) stamp.Time {
	s.longest = max(s.longest, keep)
	return max(s.olderThan(keep), s.term.writer.Squeezed)
}

func (s *pass) addQueues(ctx context.Context, tallies map[tables.Subject]tables.Tally) error {
	t := s.term
	failed := map[string]int64{}
	for subject, tally := range tallies {
		if subject.Sort != history.Jobs && subject.Sort != history.Batches {
			continue
		}
		limits, err := s.limitsOf(ctx, subject.Place)
		if err != nil {
			return err
		}
		isDeadLetter := subject.Sort == history.Jobs && subject.State == string(jobs.Failed)
		if isDeadLetter {
			failed[subject.Place] = tally.Count
		}
		if limits == nil || isDeadLetter && limits.Failed.Age == 0 {
			continue
		}
		keep := cmp.Or(limits.ArchiveFor, t.Keep)
		var before stamp.Time
		switch {
		case isDeadLetter: // it goes at the age that a person has set, and never for the archive's size
			before = s.olderThan(max(keep, limits.Failed.Age))
		case subject.State == string(jobs.Succeeded):
			before = s.before(max(keep, limits.Succeeded.Age))
		default:
			before = s.before(max(keep, limits.Cancelled.Age))
		}
		s.backlog = append(s.backlog, tables.Expiry{Subject: subject, Before: before})
	}
	s.failed.Store(&failed)
	return nil
}

func (s *pass) limitsOf(ctx context.Context, queue string) (*jobs.Limits, error) {
	if limits, known := s.queues[queue]; known {
		return limits, nil
	}
	db := s.term.DB
	limits, err := kv.RetryTransient(ctx, db.Process().Log, func() (jobs.Limits, error) { return jobs.NewQueue(db.Root(), queue).ReadLimits(ctx, db.Reader()) })
	if errors.Is(err, kv.ErrCorrupt) {
		return nil, nil
	}
	s.queues[queue] = new(limits.WithDefaults())
	return s.queues[queue], err
}

// addTopics sees to events and delivery logs. It only tells each topic which events are unwanted, since a webhook may still need them.
func (s *pass) addTopics(ctx context.Context, tallies map[tables.Subject]tables.Tally) error {
	t := s.term
	names := map[string]bool{}
	topicOf := map[string]string{} // by webhook
	for subject := range tallies {
		switch subject.Sort {
		case history.Events:
			names[subject.Place] = true
		case history.Calls:
			topicOf[subject.Place] = ""
		}
	}
	webhooks, err := kv.RetryTransient(ctx, t.DB.Process().Log, func() ([]hooks.Hook, error) {
		return hooks.ReadHooks(ctx, t.DB.Reader(), t.DB.Root(), slices.Collect(maps.Keys(topicOf)))
	})
	if err != nil {
		return err
	}
	for _, h := range webhooks {
		topicOf[h.Name] = h.Topic
		names[h.Topic] = true
	}
	topics, err := t.readTopics(ctx, slices.Collect(maps.Keys(names)))
	if err != nil {
		return err
	}

	topics = slices.DeleteFunc(topics, func(topic hooks.TopicState) bool { return topic.Err != nil })
	keep := map[string]time.Duration{}
	expiries := make([]tables.Expiry, len(topics))
	for i, topic := range topics {
		keep[topic.Name] = topic.Limits.ArchiveFor
		expiries[i] = tables.Expiry{
			Subject:     tables.Subject{Sort: history.Events, Place: topic.Name},
			Before:      s.before(max(cmp.Or(keep[topic.Name], t.Keep), topic.Limits.WithDefaults().Retention)),
			Gone:        topic.First - 1,
			Last:        topic.Last,
			Incarnation: topic.Incarnation,
			AsOf:        topic.Revision,
		}
	}
	s.backlog = append(s.backlog, expiries...)
	for webhook, topic := range topicOf {
		s.backlog = append(s.backlog, tables.Expiry{Subject: tables.Subject{Sort: history.Calls, Place: webhook}, Before: s.before(cmp.Or(keep[topic], t.Keep))})
	}
	return s.tellTopics(ctx, topics, expiries)
}

func (s *pass) tellTopics(ctx context.Context, topics []hooks.TopicState, expiries []tables.Expiry) error {
	unwanted, err := s.term.writer.LastExpired(ctx, expiries)
	if err != nil {
		return err
	}
	var writes []kv.Write
	for i, topic := range topics {
		if archived := topic.Archived.In(s.term.id); archived.Unwanted != unwanted[i] && topic.Incarnation != 0 {
			archived.Unwanted = unwanted[i]
			writes = append(writes, topic.PutArchived(archived))
		}
	}
	s.hasAskedTopics = len(writes) > 0
	return s.term.commit(ctx, writes)
}

// maxGaps is how many gaps stay on record, the latest first.
const maxGaps = 1000

// forgetGaps deletes those that are from before all that the archive keeps.
func (s *pass) forgetGaps(ctx context.Context) error {
	db := s.term.DB
	gaps, err := kv.RetryTransient(ctx, db.Process().Log, func() ([]history.Gap, error) { return history.ReadGaps(ctx, db) })
	var writes []kv.Write
	for i, gap := range gaps {
		if i >= maxGaps || gap.To < s.olderThan(s.longest) {
			writes = append(writes, gap.Delete(db.Root()))
		}
	}
	return cmp.Or(err, s.term.commit(ctx, writes))
}
