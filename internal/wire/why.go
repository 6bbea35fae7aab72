package wire

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/workflow"
)

// An Explainer is [scheduler.JobRef.Why], or a mirror's.
type Explainer func(scheduler.JobRef, context.Context) (scheduler.Why, error)

// GetJob reads a job, and says why it waits.
func GetJob(ctx context.Context, ref scheduler.JobRef, explain Explainer) (Job, error) {
	info, err := ref.Get(ctx)
	if err == nil && info.State == scheduler.Waiting {
		run, err := GetRun(ctx, ref, explain) // whose steps say what for
		return run.Job, err
	}
	job := JobOf(info, nil)
	if err == nil {
		err = job.addWhy(ctx, ref, explain)
	}
	return job, err
}

func (j *Job) addWhy(ctx context.Context, ref scheduler.JobRef, explain Explainer) error {
	if j.State.Final() || j.State == scheduler.Running {
		return nil
	}
	why, err := explain(ref, ctx)
	j.Why = why.Reason
	j.Behind = why.Behind
	if errors.Is(err, store.ErrNotFound) {
		return nil // it has just been deleted
	}
	return err
}

// waitsFor says in a sentence what a run's waiting steps need. It is empty if none waits.
func waitsFor(steps []Step) string {
	const most = 3
	var needs []string
	for _, s := range steps {
		if s.State == scheduler.Waiting {
			needs = append(needs, s.Need())
		}
	}
	if len(needs) > most {
		needs = append(needs[:most], fmt.Sprint(len(needs)-most, " more"))
	}
	if len(needs) == 0 {
		return ""
	}
	return "It waits for " + strings.Join(needs, "; and for ") + "."
}

// Need says what a waiting step waits for.
func (s Step) Need() string {
	what := fmt.Sprintf("attempt %d", s.Attempts+1)
	switch s.Kind {
	case workflow.SleepStep:
		what = "the end of its sleep"
	case workflow.SignalStep:
		what = "signal " + strings.Join(s.Signals, " or ")
	case workflow.ChildStep:
		what = fmt.Sprintf("job %q in queue %q", s.Child, s.ChildQueue)
	case workflow.UndoStep:
		if s.Child != "" {
			what = fmt.Sprintf("job %q in queue %q", s.Child, s.ChildQueue)
		}
	case workflow.BatchStep:
		what = fmt.Sprintf("batch %q in queue %q", s.Child, s.ChildQueue)
	}
	what += fmt.Sprintf(", in step %q", s.Name)
	if !s.Until.IsZero() {
		what += ", until " + s.Until.Format(time.RFC3339)
	}
	return what
}

// BlockedRemedy says what to do about a run that is blocked.
func BlockedRemedy(queue, id string) string {
	return "roll back, or deploy code that has what it lacks, and it goes on by itself; to give its undos up: " +
		"tenure workflows cancel --force " + ShellWord(id) + " --queue " + ShellWord(queue)
}
