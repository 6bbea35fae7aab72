package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/scheduler"
)

// The exit codes that steer a job. They are those of sysexits.h.
const (
	ExitPermanent = 65
	ExitSnooze    = 75
)

// A Command is run once for each attempt at a job.
type Command struct {
	// Snooze is the wait after [ExitSnooze].
	Snooze time.Duration
	// KillAfter is the time from TERM to KILL.
	KillAfter time.Duration
	// Reaper, unless it is nil, is told of each process group.
	Reaper *Reaper

	path string
	args []string
	env  []string
}

// NewCommand looks a program up. args has its name, and then its arguments.
func NewCommand(args []string) (*Command, error) {
	path, err := exec.LookPath(args[0])
	if err != nil {
		return nil, fmt.Errorf("the command cannot be run: %w", err)
	}
	return &Command{path: path, args: args, env: slices.DeleteFunc(os.Environ(), isWorkersOwn)}, nil
}

// isWorkersOwn reports whether a variable could hold a credential of the worker, or describe another job. Those
// that only say where the store is stay, so that a script can call the command line.
func isWorkersOwn(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	if slices.Contains([]string{"TENURE_ENDPOINTS", "TENURE_SERVER", "TENURE_PREFIX", "TENURE_CACERT"}, name) {
		return false
	}
	return strings.HasPrefix(name, "TENURE_") || strings.HasPrefix(name, "ETCDCTL_") || name == "TRACEPARENT" || name == "TRACESTATE"
}

func jobVariables(ctx context.Context, job *scheduler.Attempt) []string {
	parent, state, _ := strings.Cut(telemetry.Carry(ctx), " ")
	variables := []string{
		"TENURE_JOB_ID=" + job.ID(),
		"TENURE_JOB_KIND=" + job.Kind(),
		"TENURE_JOB_QUEUE=" + job.Queue(),
		"TENURE_JOB_TENANT=" + job.Tenant(),
		"TENURE_JOB_BATCH=" + job.Batch(),
		"TENURE_JOB_SCHEDULE=" + job.Schedule(),
		"TENURE_JOB_ATTEMPT=" + strconv.Itoa(job.Number()),
		"TENURE_JOB_TOKEN=" + strconv.FormatInt(job.Token(), 10),
		"TENURE_JOB_SCHEDULED_AT=" + job.ScheduledAt().Format(time.RFC3339Nano),
		"TENURE_JOB_TRACE=" + parent,
	}
	if parent != "" {
		variables = append(variables, "TRACEPARENT="+parent, "TRACESTATE="+state) // which OpenTelemetry reads
	}
	for i := range variables {
		variables[i] = strings.ReplaceAll(variables[i], "\x00", "\uFFFD") // no variable can hold that
	}
	return variables
}

// Handle is a [scheduler.Handler]. When it returns, no process of the command's group is left.
func (c *Command) Handle(ctx context.Context, job *scheduler.Attempt, args json.RawMessage) error {
	var stdout head
	var stderr tail
	cmd := exec.CommandContext(context.WithoutCancel(ctx), c.path) // see endWith
	cmd.Args = c.args
	cmd.Env = slices.Concat(c.env, jobVariables(ctx, job))
	cmd.SysProcAttr = ownGroup()
	cmd.WaitDelay = c.KillAfter

	pipes, err := connect(cmd, []byte(cmp.Or(string(args), "null")+"\n"), &stdout, io.MultiWriter(&stderr, job.LogWriter()))
	if err != nil {
		return err
	}
	err = c.run(ctx, cmd, pipes)
	if err == nil || errors.Is(err, exec.ErrWaitDelay) { // it has succeeded, and left a process behind
		return stdout.setResult(job)
	}
	code := cmd.ProcessState.ExitCode()
	if text := stderr.String(); text != "" {
		err = fmt.Errorf("%w: %s", err, text)
	}
	switch {
	case ctx.Err() != nil:
		return err
	case code == ExitPermanent:
		return scheduler.Permanent(err)
	case code == ExitSnooze:
		return scheduler.Snooze(c.Snooze)
	}
	return err
}

// run fails if ctx ends first, even for a command that then exits with 0.
func (c *Command) run(ctx context.Context, cmd *exec.Cmd, pipes *streams) error {
	defer pipes.close()
	if err := ctx.Err(); err != nil {
		return err
	}
	// Linux takes the end of the thread that started the command for the end of its parent.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	defer c.Reaper.watch(cmd.Process.Pid)()
	defer killGroup(cmd.Process.Pid)
	exited := c.endWith(ctx, cmd.Process)
	copyErr := pipes.copy(ctx, cmd)
	pipes.close()
	waitErr := cmd.Wait()
	interrupted := exited()
	if interrupted && cmd.ProcessState.Success() {
		return ctx.Err()
	}
	return errors.Join(copyErr, waitErr)
}

// endWith sends TERM to a process's group when ctx ends, and KILL to the process if that is not enough. Call exited
// once the process has exited. After a TERM, that waits for the rest of the group, up to the same deadline.
// Unlike [exec.Cmd.Cancel], this costs no goroutine until ctx ends.
func (c *Command) endWith(ctx context.Context, process *os.Process) (exited func() (interrupted bool)) {
	gone := make(chan struct{})
	wasRunning := make(chan bool, 1)
	stop := context.AfterFunc(ctx, func() {
		running := !hasExited(process) // otherwise only what it has left behind is ended
		_ = terminateGroup(process)    // the group may be empty
		patience, cancel := context.WithTimeout(context.Background(), c.KillAfter)
		defer cancel()
		select {
		case <-patience.Done():
			_ = process.Kill() // it may just have exited
		case <-gone:
			for groupIsAlive(process.Pid) && patience.Err() == nil {
				backoff.Sleep(patience, groupCheckEvery)
			}
		}
		wasRunning <- running
	})
	return func() bool {
		close(gone)
		return !stop() && <-wasRunning
	}
}

const groupCheckEvery = 20 * time.Millisecond
