package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// terminal returns standard error if someone is watching it and the output, and otherwise nil.
func terminal() io.Writer {
	if term.IsTerminal(int(os.Stderr.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		return os.Stderr
	}
	return nil
}

// newBar returns a bar that draws nothing if to is nil. A total of -1 is unknown.
func newBar(to io.Writer, total int) *progressbar.ProgressBar {
	if to == nil {
		to = io.Discard
	}
	options := []progressbar.Option{
		progressbar.OptionSetWriter(to),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(50 * time.Millisecond),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0), // it turns as it is drawn, with no goroutine of its own
	}
	if total >= 0 {
		options = append(options, progressbar.OptionShowCount())
	}
	return progressbar.NewOptions(total, options...)
}

// A status is what a command that takes long can say of how far it is.
type status func(context.Context) (string, error)

// showProgress keeps a status on the terminal, if there is one, until stop is called.
func showProgress(ctx context.Context, to io.Writer, read status) (stop func()) {
	if to == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		const interval = 200 * time.Millisecond
		if !backoff.Sleep(ctx, interval) {
			return // a quick command shows nothing
		}
		bar := newBar(to, -1)
		var nextRead time.Time
		for ctx.Err() == nil {
			if began := time.Now(); began.After(nextRead) {
				if text, err := read(ctx); err == nil { // the command itself reports an error
					bar.Describe(wire.Printable(text))
				}
				nextRead = time.Now().Add(max(interval, 4*time.Since(began))) // a read can be of a whole queue
			}
			_ = bar.Add(1)
			backoff.Sleep(ctx, interval)
		}
		_ = bar.Clear()
	})
	return func() {
		cancel()
		drawing.Wait()
	}
}

// withProgress shows a status while do runs.
func withProgress[T any](ctx context.Context, read status, do func(context.Context) (T, error)) (T, error) {
	defer showProgress(ctx, terminal(), read)()
	return do(ctx)
}

func jobStatus(job scheduler.JobRef) status {
	return func(ctx context.Context) (string, error) {
		info, err := job.Get(ctx)
		text := fmt.Sprintf("%s, attempt %d", info.State, info.Failures+info.Lost+1)
		if info.State == scheduler.Scheduled {
			text += ", due " + relative(info.DueAt)
		}
		if info.Progress != nil {
			text += ": " + shorten(string(info.Progress))
		}
		return text, err
	}
}

func batchStatus(batch scheduler.BatchRef) status {
	return func(ctx context.Context) (string, error) {
		b, err := batch.Get(ctx)
		finished := b.Total - b.Unfinished
		return fmt.Sprintf("%s: %d of %d finished, %d without success", b.State, finished, b.Total, finished-b.Succeeded), err
	}
}

// queueStatus is for a command that works through a queue's jobs.
func queueStatus(doing string, queue scheduler.QueueRef) status {
	return func(ctx context.Context) (string, error) {
		counts, err := queue.Counts(ctx)
		all := 0
		unfinished := 0
		for state, n := range counts.States {
			all += n
			if !state.Final() {
				unfinished += n
			}
		}
		return fmt.Sprintf("%s: the queue has %d jobs, %d unfinished and %d failed", doing, all, unfinished, counts.States[scheduler.Failed]), err
	}
}
