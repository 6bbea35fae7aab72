package leader

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/internal/stamp"
)

// sleepAfter is how long a queue must be idle before it may sleep.
const sleepAfter = time.Minute

// sleepTime is when the queue may fall asleep if nothing happens before, or zero. next is when its
// dispatcher wants to step again. The caller holds the mutex.
func (l *Leader) sleepTime(flights *inflight, now, next stamp.Time) stamp.Time {
	if flights.unsettled > 0 || !l.mirror.dispatcher.Idle() {
		return 0
	}
	at := l.lastChange.Add(sleepAfter)
	// A short sleep is not worth its election. It would also start a probation anew, and so never end one.
	if next != 0 && next <= max(at, now).Add(stamp.Probation) {
		return 0
	}
	return at
}

// sleep puts the queue to sleep until a time, or for good, provided that the store has many queues and
// that nothing has changed since the last step. If it does so, the term is about to end.
//
// No change can fall between the mirror and the tripwire, since the mirror is first brought up to the
// tripwire's revision.
func (l *Leader) sleep(ctx context.Context, until stamp.Time) (asleep bool) {
	if !l.cfg.Sleepers.hasManyQueues() {
		return false
	}
	tripwire, err := l.cfg.DB.Feeds().Tripwire(ctx, l.queue.Span().Key, schema.WorkerKeys, l.cfg.Sleepers.changed)
	if err != nil {
		l.log.Debug("queue stays awake", zap.Error(err))
		return false
	}
	waiting, cancel := rpc.WithTimeout(ctx, l.cfg.DB.Process().Timeout)
	defer cancel()
	err = l.feed.Wait(waiting, tripwire.Revision)

	l.mu.Lock()
	changed := l.changedSinceStep
	allowance := l.allowance
	l.mu.Unlock()
	if err != nil || changed {
		tripwire.Close()
		return false
	}
	l.log.Debug("queue is idle", zap.Int64("revision", tripwire.Revision))
	return l.cfg.Sleepers.add(sleeper{gate: l.gate, tripwire: tripwire, until: until, allowance: allowance})
}

// stayAwake puts off the next try at sleeping.
func (l *Leader) stayAwake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastChange = l.now()
}
