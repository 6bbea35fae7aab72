package scheduler

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// A LogLine is one that a job's handler, or a step of a run, has logged.
type LogLine struct {
	// Attempt is [Attempt.Number], and Token [Attempt.Token], which also tells apart the attempts of a run between its waits.
	Attempt int
	Token   int64
	Node    string
	// Number counts the attempt's lines from 1. Where it jumps, lines have been dropped.
	Number int
	At     time.Time
	// Level is empty for a line from [Attempt.LogWriter], and Step for one that is of no step.
	Level, Step string
	// Text is the message, and then any fields as JSON. It is cut at 4 KiB.
	Text string
}

// Log reads what the job has logged, oldest first. That of a running attempt is up to two seconds behind.
//
// Each attempt keeps the first and the last 16 KiB of its log, and a job the logs of its first 8 and its last 24 attempts.
func (r JobRef) Log(ctx context.Context) (lines []LogLine, _ error) {
	if err := r.check(); err != nil {
		return nil, r.wrap("read the log of", err)
	}
	j, logs, err := r.queue.stored.ReadLogs(ctx, r.queue.s.db.Reader(), r.ID)
	archived, err := r.queue.engine.Instead(ctx, &j, err, r.seen().Incarnation, history.WithMany)
	if archived != nil {
		j = archived.Job
		logs = archived.Logs()
	}
	if wanted := r.seen().Incarnation; err == nil && wanted != 0 && wanted != j.Created {
		return nil, r.wrap("read the log of", kv.ErrNotFound)
	}
	o := r.queue.s.payloads().Opener(ctx, j.Tenant)
	for _, l := range logs {
		l.Open(o)
		add := func(first int, some []schema.LogLine) {
			for i, line := range some {
				lines = append(lines, LogLine{
					Attempt: l.Attempt,
					Token:   l.Token,
					Node:    l.Node,
					Number:  first + i,
					At:      line.At.Time(),
					Level:   line.Level,
					Step:    line.Step,
					Text:    line.Text,
				})
			}
		}
		add(1, l.Start)
		add(1+len(l.Start)+l.Dropped, l.End)
	}
	return lines, r.wrap("read the log of", cmp.Or(err, o.Err))
}
