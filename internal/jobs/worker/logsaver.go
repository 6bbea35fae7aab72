package worker

import (
	"context"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/payload"
)

// A log is saved this long after a new line, and twice as long for each [slowerPer] bytes that it has, since each save writes all of it.
const (
	logDelay  = 500 * time.Millisecond
	slowerPer = 16 << 10
)

// A logSaver stores an attempt's log while its handler runs. The attempt's last commit stores the rest, so a short attempt
// has no commit of its own for its log.
type logSaver struct {
	attempt *attempt
	call    *handler.Call
	running sync.WaitGroup

	mu     sync.Mutex
	cancel context.CancelFunc // nil unless a goroutine is saving
	ended  bool
}

// lineAdded sees to it that a save follows.
func (s *logSaver) lineAdded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancel != nil || s.ended {
		return
	}
	ctx, cancel := context.WithCancel(s.attempt.session.ctx)
	s.cancel = cancel
	s.running.Go(func() {
		defer cancel()
		s.saveUntilQuiet(ctx)
	})
}

// saveUntilQuiet leaves what it fails to save to the next line's save.
func (s *logSaver) saveUntilQuiet(ctx context.Context) {
	a := s.attempt
	for log := s.call.Output().Log; backoff.Sleep(ctx, logDelay<<(log.Size()/slowerPer)); {
		log = s.call.Output().Log
		save := a.sealLater("save the log of job", func(seal *payload.Sealer) kv.Write { return a.writes().SaveLog(a.reruns, log.Sealed(seal, a.tenant)) })
		_, _ = a.session.worker.DB.Committer().Commit(ctx, save)
		if s.stopIfSaved(log.Lines()) {
			return
		}
	}
}

func (s *logSaver) stopIfSaved(lines int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.call.Output().Log
	if log.Lines() == lines {
		s.cancel = nil
	}
	return s.cancel == nil
}

// end waits until no save is under way. One that is still on its way to etcd lands before the attempt's last commit, or is fenced.
func (s *logSaver) end() {
	s.mu.Lock()
	s.ended = true
	if s.cancel != nil {
		s.cancel()
	}
	s.mu.Unlock()
	s.running.Wait()
}
