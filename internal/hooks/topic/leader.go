package topic

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/telemetry"

	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/clock"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/base/wake"
	"github.com/tenure/tenure/internal/hooks/mirror"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/kv"
)

// reviewEvery spaces out a busy topic's reviews, each of which looks at all its webhooks.
const reviewEvery = 50 * time.Millisecond

// Config is what all of a process's topic leaders share.
type Config struct {
	DB      *kv.DB
	Mirror  *mirror.Mirror
	Archive *history.Follower
	Clock   clock.Clock
}

// A leader is what lasts for a whole term. Its numberer and trimmer start afresh after a failure.
type leader struct {
	Config
	topic   schema.Topic
	events  schema.Log
	fence   kv.Write
	log     *zap.Logger
	changed wake.Signal

	written       int64 // the revision of the last commit
	probation     probation
	warnedOfClock bool
	gap           history.Gap // what this term has had to let go unarchived
}

// Lead keeps the named topic's log until ctx ends.
func Lead(ctx context.Context, cfg Config, name string, term *election.Term) error {
	proc := cfg.DB.Process()
	topic := schema.NewTopic(cfg.DB.Root(), name)
	l := &leader{
		Config:  cfg,
		topic:   topic,
		events:  topic.Log(cfg.DB.Reader(), proc.Log),
		fence:   kv.Reveal(term.Fence()),
		log:     proc.Log.With(zap.String("topic", name), zap.Int64("token", term.Token())),
		changed: wake.New(),
	}
	l.fence.Guards = append(l.fence.Guards, topic.NotDeleting())
	defer cfg.Mirror.FollowTopic(name, l.changed)()
	defer cfg.Archive.Follow(l.changed)()
	defer proc.Telemetry.TrackWebhooks(l.levels)()

	var pace backoff.Loop
	for {
		writtenBefore := l.written
		err := l.run(ctx)
		switch {
		case ctx.Err() != nil, errors.Is(err, kv.ErrNotFound):
			return nil // the term is over, or about to be
		case !kv.Transient(err) && !errors.Is(err, kv.ErrConflict):
			return err
		case l.written != writtenBefore:
			pace.Reset()
		}
		l.log.Debug("starting over", zap.Error(err))
		pace.Wait(ctx)
	}
}

// run works from the state that is stored now, until ctx ends or a commit fails.
func (l *leader) run(ctx context.Context) error {
	g, err := l.topic.Gate().Read(ctx, l.DB.Reader())
	if err != nil {
		return err
	}
	if err := l.Mirror.Feed.CatchUp(ctx); err != nil {
		return err
	}
	n := numberer{leader: l}
	t := trimmer{leader: l, gate: g, ages: ages{leader: l}, needs: needs{leader: l}}
	var reviewed time.Time
	for {
		numbered, err := n.numberNext(ctx)
		if err != nil {
			return err
		}
		untilReview := reviewEvery - time.Since(reviewed)
		switch {
		case t.sweep.Pending():
			err = t.trimNext(ctx)
		case untilReview <= 0:
			reviewed = time.Now()
			err = t.review(ctx)
		}
		if err != nil {
			return err
		}
		if !numbered && !t.sweep.Pending() {
			l.wait(ctx, untilReview, t.ages.due)
		}
		if ctx.Err() != nil {
			return nil
		}
	}
}

// wait returns at a change, when a review that was put off is due, or else at the given age.
func (l *leader) wait(ctx context.Context, untilReview time.Duration, ageDue stamp.Time) {
	if untilReview > 0 {
		defer time.AfterFunc(untilReview, l.changed.Raise).Stop()
	} else {
		defer clock.Alarm(l.Clock, ageDue, l.changed)()
	}
	select {
	case <-l.changed:
	case <-ctx.Done():
	}
}

func (l *leader) now() stamp.Time { return stamp.Of(l.Clock.Now()) }

func (l *leader) commit(ctx context.Context, writes ...kv.Write) error {
	revision, err := l.DB.Committer().Commit(ctx, append(writes, l.fence)...)
	l.written = max(l.written, revision)
	return err
}

func (l *leader) levels() []telemetry.WebhookLevels {
	state, hooks := l.Mirror.Topic(l.topic.Name)
	head, _ := schema.DecodeHead(state.Head)
	levels := make([]telemetry.WebhookLevels, len(hooks))
	for i, w := range hooks {
		retrying := slices.ContainsFunc(w.Cursor.Open, func(open schema.OpenCall) bool { return open.Failures > 0 })
		levels[i] = telemetry.WebhookLevels{
			Name:    w.Hook.Name,
			Lag:     max(head.Last+int64(state.Pending)-w.Cursor.Floor(), 0),
			Held:    int64(w.Cursor.HeldCount()),
			Failing: retrying || w.Cursor.Losing.Recent(l.now()),
		}
	}
	return levels
}
