package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/handler"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/store"
)

// A Func is a workflow's function. It returns its result as JSON.
type Func func(ctx context.Context, run *Run) (json.RawMessage, error)

// Config is what an attempt at a run needs.
type Config struct {
	Call    *handler.Call
	Journal Journal
	Log     *zap.Logger
	// Version is that of the workflow's code.
	Version int
	// Intercept, if set, is called before each attempt at a step or an undo. A result or an error takes the place of that attempt.
	Intercept func(step string) (json.RawMessage, error)
	// ShowAfter, unless it is zero, has a step that has run for this long recorded as begun.
	ShowAfter time.Duration
}

// An attempt is what the calls of the function in one [Execute] share.
type attempt struct {
	Config
	ctx     context.Context
	fn      Func
	history *history
	inbox   inbox
	state   state
}

// Execute is the handler of a run's job. It leaves in the call's output what becomes of the run.
func Execute(ctx context.Context, cfg Config, fn Func) error {
	call := cfg.Call
	if call.Run == nil {
		call.Edit(func(o *handler.Output) { o.Run = &handler.RunOutput{Become: true} })
		return nil
	}
	var stored []schema.Step
	if !call.Run.First {
		var err error
		stored, err = cfg.Journal.ReadSteps(ctx)
		if err != nil {
			return fmt.Errorf("read the run's steps: %w", err)
		}
	}
	a := &attempt{Config: cfg, ctx: ctx, fn: fn, history: newHistory(cfg.Journal, stored, cfg.Version), inbox: inbox{journal: cfg.Journal}}
	output, err := a.run()
	if why, isBlocked := errors.AsType[blocked](err); isBlocked {
		output = a.block(why)
		err = nil
	}
	a.measure(&output)
	output.AwaitsChild = output.ParkUntil != 0 && slices.ContainsFunc(a.history.all(), func(s schema.Step) bool { return s.AwaitsChild() })
	call.Edit(func(o *handler.Output) { o.Run = &output })
	return err
}

func (a *attempt) run() (handler.RunOutput, error) {
	run := a.Call.Run
	switch notes := a.history.notes; {
	case run.Ending != "":
		return a.end(run.Ending)
	case notes.Pass != run.Pass:
		return a.retry()
	case notes.Undoing != "":
		return a.end(notes.Undoing)
	}
	return a.advance()
}

// blocked is the error of an attempt that lacks the code to go on. It says what is missing.
type blocked string

func (b blocked) Error() string { return string(b) }

// UnlessArchiveIsAway returns a journal's error, or one that blocks the run if that is for want of the archive. So the run loses no attempt.
func UnlessArchiveIsAway(err error) error {
	if errors.Is(err, store.ErrNoArchive) {
		return blocked("its retry needs the children that it had before, and " + err.Error())
	}
	return err
}

// maxBlockedText bounds the reason, which goes in the job's record.
const maxBlockedText = 600

func (a *attempt) block(why blocked) handler.RunOutput {
	text := fmt.Sprintf("%.*s", maxBlockedText, why)
	if was := a.Call.Run.Blocked; was == nil || was.Why != text {
		a.Log.Warn("a run is blocked: deploy code that has what it lacks, or roll back, and it goes on by itself",
			zap.String("queue", a.Call.Queue),
			zap.String("job", a.Call.ID),
			zap.String("why", text))
	}
	return handler.RunOutput{Blocked: text}
}

// measure adds the run's size to an output. If the inbox cannot be read, the last measure of that stands.
func (a *attempt) measure(output *handler.RunOutput) {
	run := a.Call.Run
	output.Size = &schema.RunSize{Steps: a.history.size(), Inbox: int(run.Inbox), Unread: int(run.Unread)}
	if run.First {
		a.inbox.assumeEmpty()
	}
	if a.ctx.Err() != nil {
		return
	}
	if unread, err := a.inbox.unread(a.ctx); err == nil {
		output.Size = new(output.Size.With(unread, &run.RunState))
		output.Inbox = unread
	}
}

// now is never before the leader's time at the assignment. Otherwise a worker whose clock is behind
// would park a run again and again that its leader finds due.
func (a *attempt) now() stamp.Time { return max(a.Journal.Now(), a.Call.Run.Started) }

// advance takes the run as far as it can go.
func (a *attempt) advance() (handler.RunOutput, error) {
	if began := a.history.version(); began > a.Version {
		return handler.RunOutput{}, blocked(fmt.Sprintf("it began under version %d of its workflow, and its worker has only version %d", began, a.Version))
	}
	r := a.newRun(advancing)
	result, err := r.call()
	if err != nil || r.parkUntil != 0 || r.fatal != nil {
		r.recordLastUndos()
	}
	if r.broken == nil {
		r.broken = a.saveState()
	}
	if r.broken == nil && r.next != nil && r.hasReceived {
		r.broken = a.Journal.ForgetRequests(a.ctx)
	}
	switch {
	case r.broken != nil:
		return handler.RunOutput{}, r.broken
	case r.fatal != nil:
		return a.fail(r, r.fatal)
	case r.parkUntil != 0:
		return handler.RunOutput{ParkUntil: r.parkUntil}, nil
	case r.next != nil:
		return handler.RunOutput{Continue: r.next}, nil
	case err == nil:
		a.Call.Edit(func(o *handler.Output) { o.Result = result })
		return handler.RunOutput{}, a.report(r, nil)
	}
	if retry := handler.AsRetryError(err); a.ctx.Err() != nil || retry != nil && !retry.Permanent {
		return handler.RunOutput{}, err // the job is attempted again
	}
	return a.fail(r, err)
}

// fail ends a run whose function has failed. If there is anything to undo, the job's failure sends the
// run on its way to that outcome, and the next attempt carries it out.
func (a *attempt) fail(r *Run, cause error) (handler.RunOutput, error) {
	live, _ := a.history.live()
	if err := a.report(r, r.fatalSteps(live, cause)); err != nil {
		return handler.RunOutput{}, err
	}
	err := &handler.RetryError{Err: cause, Permanent: true}
	isLive := func(s schema.Step) bool { return s.MayHaveLiveChild() }
	if len(r.undos) > 0 || r.unasked() > 0 || len(schema.OwedUndos(live)) > 0 || slices.ContainsFunc(a.history.all(), isLive) {
		return handler.RunOutput{}, err
	}
	return handler.RunOutput{End: &schema.RunEnd{State: schema.Failed, Why: cmp.Or(cause.Error(), "it gave no reason")}}, err
}

// report stores which steps ended the run, and which its code never asked for.
func (a *attempt) report(r *Run, fatal []int32) error {
	if len(fatal) == 0 && r.unasked() == 0 {
		return nil
	}
	live, notes := a.history.live()
	var unused []int32
	var names []string
	for _, s := range live {
		if !r.asked[s.Name] && s.Kind != schema.UndoStep {
			unused = append(unused, s.Seq)
			names = append(names, s.Name)
		}
	}
	if slices.Equal(fatal, notes.Fatal) && slices.Equal(unused, notes.Unused) {
		return nil
	}
	notes.Fatal = fatal
	notes.Unused = unused
	if len(names) > 0 {
		a.Log.Warn("a run has recorded steps that its code did not ask for: a step that was renamed has run again",
			zap.String("queue", a.Call.Queue),
			zap.String("job", a.Call.ID),
			zap.Int("count", len(names)),
			zap.Strings("steps", names[:min(len(names), 10)]))
	}
	return a.history.saveNotes(a.ctx, notes)
}
