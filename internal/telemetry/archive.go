package telemetry

import (
	"context"
	"time"
)

// ArchiveLevels is how the archive stands.
type ArchiveLevels struct {
	Lag   time.Duration
	Bytes int64
	Full  bool
}

// TrackArchive reports the levels, if there is an archive, until stop is called. Any number of parts of a process can track them.
func (r *Recorder) TrackArchive(levels func() (_ ArchiveLevels, exists bool)) (stop func()) {
	level := func(g *gauge, pick func(ArchiveLevels) int64) func() {
		return g.track(func(report reporter) {
			if l, exists := levels(); exists {
				report(pick(l))
			}
		})
	}
	stopLag := level(&r.archiveLag, func(l ArchiveLevels) int64 { return int64(l.Lag.Seconds()) })
	stopBytes := level(&r.archiveBytes, func(l ArchiveLevels) int64 { return l.Bytes })
	stopFull := level(&r.archiveFull, func(l ArchiveLevels) int64 {
		if l.Full {
			return 1
		}
		return 0
	})
	return func() {
		stopLag()
		stopBytes()
		stopFull()
	}
}

// TrackArchivedDeadLetters reports how many each queue has in the archive, until stop is called.
func (r *Recorder) TrackArchivedDeadLetters(byQueue func() map[string]int64) (stop func()) {
	return r.archivedDeadLetters.track(func(report reporter) {
		for queue, count := range byQueue() {
			report(count, r.queues.of("queue", queue))
		}
	})
}

// Unarchived counts the jobs or events that had to leave etcd before they were archived.
func (r *Recorder) Unarchived(ctx context.Context, count int64) {
	if r.measuring {
		r.unarchived.Add(ctx, count)
	}
}
