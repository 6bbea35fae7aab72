package scheduler

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/dispatch"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/lossless"
	"github.com/tenure/tenure/internal/stamp"
)

// errScheduleEdited ends a tick that was planned from an older spec. Unlike a conflict on a
// job's record, reading again does not get past it.
var errScheduleEdited = errors.New("the schedule has been edited")

// A positionEntry is what a leader needs to write a position again.
type positionEntry struct {
	revision int64
	unknown  lossless.Unknown
}

// A move is a tick, with the schedule and the position that it follows from.
type move struct {
	*dispatch.Tick
	schedule *scheduleEntry
	from     positionEntry
}

// move is called under the mutex.
func (l *leader) move(t *dispatch.Tick) move {
	return move{t, l.schedules[t.Schedule], l.positions[t.Schedule]}
}

// moveOn is the write of a schedule's position, if both are as the leader saw them.
func (k keys) moveOn(m move) kv.Write {
	key := k.position(m.Schedule)
	return kv.Write{
		Verb: "move on schedule", Name: m.Schedule,
		Guards: []kv.Guard{kv.Modified(k.schedule(m.Schedule), m.schedule.revision), kv.Modified(key, m.from.revision)},
		Ops:    []kv.Op{{Key: key, Value: lossless.EncodeFlat(&m.Position, m.from.unknown, 224)}},
	}
}

// tick commits a tick whose job, if it has one, must wait for a worker.
func (l *leader) tick(ctx context.Context, m move, now stamp.Time) (int64, error) {
	for _, id := range m.Cancel {
		unedited := l.keys.unchanged(*m.schedule)
		unedited.Guards[0].Err = errScheduleEdited
		err := l.Job(id).cancel(ctx, cancelling{followUp: true, guards: []kv.Write{l.fence, unedited}})
		if err != nil && !errors.Is(err, ErrState) && !errors.Is(err, kv.ErrNotFound) {
			return 0, err
		}
	}
	writes := []kv.Write{l.fence, l.keys.moveOn(m)}
	if j := m.Blocker; j != nil { // it may have finished, unseen
		writes = append(writes, kv.Write{Verb: "skip a tick for job", Name: j.ID, Guards: []kv.Guard{kv.Modified(l.keys.job(j.ID), j.Revision)}})
	}
	if m.Instant != 0 {
		writes = append(writes, l.keys.create(m.schedule.tickJob(m.Instant, now), m.schedule.Job.encode(), l.gate.Same()))
	}
	revision, err := l.s.db.Committer().CommitWithRetry(ctx, writes...)
	l.logMove(m, revision, err)
	return revision, err
}

func (l *leader) logMove(m move, revision int64, err error) {
	if line := l.log.Check(zap.DebugLevel, "schedule moved on"); line != nil {
		line.Write(zap.String("schedule", m.Schedule), zap.Int64("generation", m.Position.Generation),
			zap.Time("instant", m.Instant.Time()), zap.Int64("revision", revision), zap.Error(err))
	}
}
