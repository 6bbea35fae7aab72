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

const (
	// A log is saved this long after a new line, and twice as long for each [slowerPer] bytes that it has, since each save writes all of it.
	logDelay  = 500 * time.Millisecond
	slowerPer = 16 << 10
	// Streams are saved at the multiples of this on the clock, so that those of a process share their requests to etcd.
	streamTick = 80 * time.Millisecond
)

// A saver stores an attempt's log, or its stream, while its handler runs. The attempt's end stores the rest, so a short attempt
// has no commit of its own for its log.
type saver struct {
	attempt  *attempt
	call     *handler.Call
	isStream bool
	running  sync.WaitGroup

	mu      sync.Mutex
	cancel  context.CancelFunc // nil unless a goroutine is saving
	hasMore bool
	ended   bool
}

// added sees to it that a save follows.
func (s *saver) added() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasMore = true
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

// saveUntilQuiet leaves what it fails to save to the next save.
func (s *saver) saveUntilQuiet(ctx context.Context) {
	for backoff.Sleep(ctx, s.delay()) && s.takeMore() {
		if s.isStream {
			_ = s.call.FlushStream(ctx)
		} else {
			s.saveLog(ctx)
		}
	}
}

func (s *saver) delay() time.Duration {
	if s.isStream {
		return time.Until(time.Now().Truncate(streamTick).Add(streamTick))
	}
	log := s.call.Output().Log
	return logDelay << (log.Size() / slowerPer)
}

func (s *saver) saveLog(ctx context.Context) {
	a := s.attempt
	log := s.call.Output().Log
	save := a.sealLater("save the log of job", func(seal *payload.Sealer) kv.Write { return a.writes().SaveLog(a.reruns, log.Sealed(seal, a.tenant)) })
	_, _ = a.session.worker.DB.Committer().Commit(ctx, save)
}

// takeMore reports whether anything has been added since it was last called. If not, the goroutine is to end.
func (s *saver) takeMore() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	hadMore := s.hasMore
	s.hasMore = false
	if !hadMore {
		s.cancel = nil
	}
	return hadMore
}

// end waits until no save is under way. One that is still on its way to etcd lands before the attempt's last commit, or is fenced.
func (s *saver) end() {
	s.mu.Lock()
	s.ended = true
	if s.cancel != nil {
		s.cancel()
	}
	s.mu.Unlock()
	s.running.Wait()
}
