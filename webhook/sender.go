package webhook

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/clock"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
	"github.com/tenure/tenure/internal/wake"
)

// A sender leads a webhook for one term. One goroutine owns all of it; each call
// runs in another, and reports back.
type sender struct {
	Ref
	view     *view
	term     *election.Term
	changed  wake.Signal
	verdicts chan *call
	calling  int // calls that have not reported back, even if they were cut off

	hook     hook
	endpoint *endpoint // nil while nothing may be sent
	block    block
	lastSend stamp.Time
	began    stamp.Time
	nextCall stamp.Time
	numbered int64    // the topic's last event
	head     kv.Entry // which says so

	fetchedAt time.Time
	reading   sync.WaitGroup

	mark     mark   // the cursor as it is stored
	markSeen int64  // the revision of the last change to it
	main     *track // nil while the cursor is corrupt

	replay      *track // nil if there is none
	replayEntry kv.Entry
	replayTurn  bool
	nudged      int64
	nudging     bool // the replays must be looked at

	health        *health // nil until the first verdict
	healthUnknown lossless.Unknown
	disable       string // why the next save disables the webhook
	exposed       bool   // the next save encrypts its secrets
	urgent        bool   // nothing is called before the next save
	savedAt       time.Time
	saveTimed     time.Time
}

func (w Ref) lead(ctx context.Context, term *election.Term, v *view, incarnation int64) error {
	s := &sender{Ref: w, view: v, term: term, changed: wake.New(), verdicts: make(chan *call, 1), hook: hook{incarnation: incarnation}, began: w.r.now()}
	v.followHook(w.name, s.changed)
	defer v.followHook(w.name, nil)

	// Calls and saves outlast ctx, each by its allowance, but not the term.
	calls, endCalls := outlast(ctx, term, w.r.grace)
	saves, endSaves := outlast(ctx, term, w.r.grace+lastSave)
	defer func() {
		endCalls()
		endSaves()
		s.reading.Wait()
		for ; s.calling > 0; s.calling-- {
			<-s.verdicts
		}
	}()
	// The last leader may have saved after this one joined the line.
	if err := v.feed.Wait(ctx, term.Revision()); err != nil {
		return err
	}
	if err := s.run(ctx, calls, saves); saves.Err() == nil && !errors.Is(err, kv.ErrFenced) && !errors.Is(err, errMakingWay) {
		return err
	}
	return nil
}

// outlast returns a context that ends with the term, or a while after ctx.
func outlast(ctx context.Context, term *election.Term, by time.Duration) (context.Context, func()) {
	longer, cancel := context.WithCancel(term.Context())
	timer, armed := time.AfterFunc(math.MaxInt64, cancel), make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		timer.Reset(by)
		close(armed)
	})
	return longer, func() {
		if !disarm() {
			<-armed
		}
		timer.Stop()
		cancel()
	}
}

// run sends until ctx ends, and returns once the last call has reported back and
// all is saved.
func (s *sender) run(ctx, calls, saves context.Context) error {
	for {
		if err := s.observe(); err != nil {
			return err
		}
		due, err := s.send(ctx, calls)
		ended := ctx.Done()
		if ctx.Err() != nil {
			ended, err = nil, nil
		}
		drained := ended == nil && s.calling == 0
		wait, unsaved := s.untilSave()
		switch {
		case err != nil, drained && !unsaved:
			return err
		case unsaved && (wait <= 0 || drained):
			err = s.save(saves)
		default:
			if c := s.rest(ended, due, wait); c != nil {
				err = s.settle(calls, saves, c)
			}
		}
		if err != nil {
			return err
		}
	}
}

// rest waits for something to happen, and returns the call if one reported back.
func (s *sender) rest(ended <-chan struct{}, due stamp.Time, untilSave time.Duration) *call {
	defer clock.Alarm(s.r.clock, due, s.changed)()
	if untilSave > 0 && !s.saveTimed.Equal(s.savedAt) {
		s.saveTimed = s.savedAt // one timer serves until the next save
		time.AfterFunc(untilSave, s.changed.Raise)
	}
	select {
	case c := <-s.verdicts:
		return c
	case <-s.changed:
	case <-ended:
	}
	return nil
}

func (s *sender) log() *zap.Logger {
	return s.r.db.Process().Log.With(zap.String("webhook", s.name), zap.Int64("token", s.term.Token()), zap.Int64("generation", s.hook.Generation))
}

// errRestored ends a term that knows of more than etcd does. The next starts from what is stored.
var errRestored = errors.New("etcd was restored to an earlier state of the webhook")

// observe takes in what others have changed.
func (s *sender) observe() error {
	viewed := s.view.feed.Revision()
	state, end := s.view.hook(s.name)
	if state.incarnation != s.hook.incarnation {
		s.endpoint = nil // it was deleted, and the term with it
		return nil
	}
	cursorWentBack := viewed >= s.markSeen && state.cursor.Modified < s.markSeen
	headWentBack := state.Topic != "" && end.Modified < s.head.Modified
	if cursorWentBack || headWentBack || state.revision < s.hook.revision {
		return errRestored
	}
	if state.revision > s.hook.revision {
		s.adopt(*state.hook)
	}
	if state.cursor.Modified > s.markSeen {
		s.merge(*state.cursor)
	}
	if end.Modified != s.head.Modified {
		h, _, _ := kv.Decode[head](end) // the topic's leader reports a corrupt one
		s.numbered, s.head = h.Last, end
	}
	if state.nudged != s.nudged {
		s.nudged, s.nudging = state.nudged, true
	}
	s.exposed = s.hook.Generation > 0 && s.hook.Sealed == nil && s.view.mayEncrypt.Load()
	return nil
}

func (s *sender) adopt(h hook) {
	if h.Generation != s.hook.Generation {
		s.disable, s.nextCall, s.block = "", 0, block{}
	}
	if s.hook, s.endpoint = h, nil; !h.active() {
		return
	}
	var err error
	if s.endpoint, err = s.r.endpoint(h); err != nil && !errors.Is(err, ErrNoKey) { // without the key, the term is handed over
		s.log().Error("the webhook cannot be called: update it with a new secret", zap.Error(err))
		s.block, s.urgent = block{reason: err.Error()}, true
	}
}

// merge takes in a cursor that someone else has written.
func (s *sender) merge(stored kv.Entry) {
	m, corrupt := decodeMark(stored)
	switch {
	case corrupt != nil:
		s.log().Error("the webhook waits for a seek", zap.Error(corrupt))
		s.main.drop()
		s.main = nil
	case s.main == nil || m.Epoch != s.mark.Epoch:
		s.main.drop()
		s.main, s.nextCall = newTrack(m.progress, math.MaxInt64), 0
	default:
		s.nextCall = max(s.nextCall, s.main.overtake(m.floor(), m.Skipped))
	}
	s.mark, s.markSeen = m, stored.Modified
}

// tracks returns those that there are. They take turns to be first.
func (s *sender) tracks() []*track {
	switch {
	case s.main == nil:
		return nil
	case s.replay == nil:
		return []*track{s.main}
	case s.replayTurn:
		return []*track{s.replay, s.main}
	}
	return []*track{s.main, s.replay}
}
