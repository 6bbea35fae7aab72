package leader

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// sweeps returns the commits that delete and trim finished jobs. The caller holds the mutex.
func (l *Leader) sweeps(plan *dispatch.Plan, w *writer) (commits []commit) {
	d := l.mirror.dispatcher
	dropsDeadLetters := !l.cfg.Archive.Standing().Attached
	recordGap := l.gapRecorder(plan.Unarchived, w)
	add := func(jobs []schema.Job, write func(*schema.Job) kv.Write) {
		send := func(ctx context.Context) (int64, error) {
			if err := recordGap(ctx); err != nil {
				return 0, err
			}
			writes := make([]kv.Write, len(jobs), len(jobs)+1) // the commit adds its fence
			for i := range jobs {
				writes[i] = l.queue.UnlessStarting(write(&jobs[i]), &jobs[i])
			}
			revision, err := w.commit(ctx, writes...)
			if err == nil && dropsDeadLetters {
				w.logDeadLetters(jobs)
			}
			return revision, err
		}
		commits = append(commits, commit{send: send, settle: func() { d.SettleSweep(jobs) }})
	}
	for _, jobs := range plan.Sweeps {
		add(jobs, l.queue.DeleteJob)
	}
	for _, jobs := range plan.Trims {
		add(jobs, func(j *schema.Job) kv.Write { return l.queue.Trim(*j) })
	}
	return commits
}

// gapRecorder returns what each commit of a round calls first. The first call adds the round's unarchived jobs, if any, to the term's gap.
func (l *Leader) gapRecorder(round history.Gap, w *writer) func(context.Context) error {
	if round.Count == 0 {
		return func(context.Context) error { return nil }
	}
	if l.gap.Count == 0 {
		l.gap = history.Gap{Why: history.NoSpace, Queue: l.queue.Name}
		w.log.Error(`etcd nears its quota, so successes are deleted that the archive does not have yet: see why that is behind, with "tenure doctor"`)
	}
	l.gap.Extend(round.Count, round.From, round.To)
	write := l.gap.Put(w.db.Root())
	var once sync.Once
	var err error
	return func(ctx context.Context) error {
		once.Do(func() {
			_, err = w.commit(ctx, write)
			w.db.Process().Telemetry.Unarchived(ctx, round.Count)
		})
		return err
	}
}

func (w *writer) logDeadLetters(jobs []schema.Job) {
	var deadLetters []string
	for i := range jobs {
		if jobs[i].State == schema.Failed {
			deadLetters = append(deadLetters, jobs[i].ID)
		}
	}
	if deadLetters != nil {
		w.log.Warn("dead letters were dropped, as the queue's KeepFailed says", zap.Strings("jobs", deadLetters))
	}
}
