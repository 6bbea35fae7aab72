package leader

import (
	"context"

	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
)

// deleteWakes deletes the wake keys of jobs that are over or gone.
func (w *writer) deleteWakes(ctx context.Context, wakes []schema.Wake) (int64, error) {
	writes := make([]kv.Write, len(wakes))
	ids := make([]string, len(wakes))
	for i, wake := range wakes {
		writes[i] = w.queue.DeleteWake(wake)
		ids[i] = wake.Job
	}
	if err := w.measureInboxes(ctx, ids); err != nil {
		return 0, err
	}
	return w.commit(ctx, writes...)
}

// measureInboxes has retention count the inboxes of finished runs. A wake key that is left over shows
// that a signal came after the run's last attempt had measured its inbox.
func (w *writer) measureInboxes(ctx context.Context, ids []string) error {
	jobs, _, err := w.queue.LoadJobs(ctx, w.db.Reader(), ids...)
	if err != nil {
		return err
	}
	for _, j := range jobs {
		if j.Run == nil || !j.IsOver() || j.Trimmed {
			continue
		}
		inbox, err := w.queue.ReadInbox(ctx, w.db.Reader(), j.ID)
		if err != nil {
			return err
		}
		write, changes := w.queue.SetInboxSize(j, &inbox)
		if !changes {
			continue
		}
		if _, err := w.commit(ctx, write); err != nil {
			return err
		}
	}
	return nil
}
