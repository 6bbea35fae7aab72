package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/service/field"
)

func (a *app) actionsCommand() *cobra.Command {
	return group("actions", "Watch and stop long actions on many jobs",
		list(a, "list", api.ActionsList, "ID\tOPERATION\tQUEUE\tSTATE\tJOBS\tSTARTED\tNODE\tERROR", func(x api.Action) []string {
			return []string{x.ID, x.Operation, x.Queue, string(x.State), number(x.Count), relative(x.StartedAt), x.Node, shorten(x.Error)}
		}),
		get(a, "get ID", api.ActionsGet, facts),
		act(a, "stop ID", api.ActionsStop, "stop_requested"))
}

// perform starts an action, and follows it to its end unless the request asks for the background.
func perform[In any](ctx context.Context, a *app, op api.Operation[In, api.Count], in In, finish func(api.Count) error) error {
	background := field.Find(field.Of(&in), "background")
	detached := background.Get() != ""
	if detached && a.server == "" {
		return errors.New("--background needs a --server, which goes on with the action")
	}
	if err := background.Set("true"); err != nil {
		return err
	}
	count, err := ask(ctx, a, op, in)
	switch {
	case err != nil:
		return err
	case count.Action == "":
		return finish(count)
	case detached:
		return say(a.printer, count, `it goes on in the background: see "tenure actions get %s"`, count.Action)
	}
	count.Count, err = a.follow(ctx, count.Action)
	if err != nil {
		return err
	}
	return finish(api.Count{Count: count.Count})
}

// follow returns an action's count once that has ended.
func (a *app) follow(ctx context.Context, id string) (int64, error) {
	line := newStatusLine(terminal())
	defer line.clear()
	for done := int64(0); ; {
		action, err := ask(ctx, a, api.ActionsGet, api.ActionName{ID: id})
		switch {
		case err != nil && a.server != "":
			return 0, fmt.Errorf("%w\nthe action may go on: see \"tenure actions get %s\", or stop it with \"tenure actions stop %[2]s\"", err, id)
		case err != nil:
			return 0, fmt.Errorf("after at least %d jobs: %w", done, err)
		case action.State == api.ActionSucceeded:
			return action.Count, nil
		case action.State != api.ActionRunning:
			return 0, &api.Error{Code: action.Code, Message: action.Error}
		}
		done = action.Count
		line.show(fmt.Sprint(done, " jobs so far"))
		if !backoff.Sleep(ctx, 100*time.Millisecond) && a.server == "" {
			return 0, fmt.Errorf("after at least %d jobs: %w", done, ctx.Err())
		}
	}
}

// counted prints to how many jobs something was done.
func (a *app) counted(done string) func(api.Count) error {
	return func(count api.Count) error { return say(a.printer, count, "%s %s", number(count.Count), done) }
}

func (a *app) purgeCommand() *cobra.Command {
	return command("purge", api.JobsPurge.Summary, func(ctx context.Context, p api.Purge) error {
		return perform(ctx, a, api.JobsPurge, p, a.counted("deleted"))
	})
}

// jobOrJobs is what "jobs cancel" and "jobs retry" are given.
type jobOrJobs struct {
	api.JobRetry
	api.Selection
}

func (a *app) cancelCommand() *cobra.Command {
	return command("cancel [ID]", "Cancel a job, even one that is running, or all that match", func(ctx context.Context, r jobOrJobs) error {
		return oneOrAll(ctx, a, api.JobsCancel, r.JobRef, api.JobsCancelAll, r.Selection, "cancelled")
	}, "again")
}

func (a *app) retryCommand() *cobra.Command {
	const short = "Run a job now, even one that has failed; or all that match, which without --state is those that have failed"
	return command("retry [ID]", short, func(ctx context.Context, r jobOrJobs) error {
		return oneOrAll(ctx, a, api.JobsRetry, r.JobRetry, api.JobsRetryAll, r.Selection, "retried")
	})
}

// oneOrAll acts on the job that is named, or else on those that are selected. Only one of the two requests may have been given anything.
func oneOrAll[One any](ctx context.Context, a *app, onOne api.Operation[One, api.Nothing], one One, onAll api.Operation[api.Selection, api.Count], all api.Selection, done string) error {
	switch id := nameOf(one); {
	case summary(one) == "" && summary(all) != "":
		return perform(ctx, a, onAll, all, a.counted(done))
	case id != "" && summary(all) == "":
		if _, err := ask(ctx, a, onOne, one); err != nil {
			return err
		}
		return a.done(id, done)
	}
	return errors.New("give either a job's ID, or some of --label, --tenant, --batch, --kind, --schedule, --state, --search and --cause")
}
