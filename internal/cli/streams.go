package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
)

func (a *app) stateCommand() *cobra.Command {
	type request struct {
		api.JobName
		Watch bool `json:"watch" short:"w" doc:"print each later state too, one a line, until the run has an outcome"`
	}
	return command("state ID", "Show the state that a run has published", func(ctx context.Context, r request) error {
		wait := api.StateWait{JobName: r.JobName}
		return unlessInterrupted(ctx, repeatPoll(ctx, func() (again bool, _ error) {
			state, err := ask(ctx, a, api.WorkflowsState, wait)
			switch {
			case err != nil:
				return false, err
			case !r.Watch && a.json:
				return false, printJSON(a.printer, state)
			case !r.Watch:
				return false, printJSON(a.printer, state.Value)
			case state.Value != nil && (wait.After == nil || *wait.After != state.Revision):
				err = printLine(a.printer, state.Value)
			}
			wait.After = &state.Revision
			return state.Outcome == "", err
		}))
	})
}

func (a *app) tailCommand() *cobra.Command {
	return command("tail ID", "Print the stream of a job or a run, until that has an outcome", func(ctx context.Context, q api.TailQuery) error {
		chunks := chunkPrinter{printer: a.printer, last: q.After}
		defer chunks.endLine()
		return unlessInterrupted(ctx, repeatPoll(ctx, func() (again bool, _ error) {
			tail, err := ask(ctx, a, api.JobsTail, q)
			if err != nil {
				return false, err
			}
			q.After = tail.After
			q.AfterWriter = tail.AfterWriter
			q.AfterProgress = tail.AfterProgress
			return tail.Outcome == "", chunks.print(tail.Chunks)
		}))
	}, "after_writer", "after_progress", "token", "timeout")
}

func (a *app) tailTokenCommand() *cobra.Command {
	return get(a, "tail-token ID", api.JobsTailToken, func(t api.TailToken) []fact {
		return []fact{{name: "path", value: t.Path}, {name: "expires", value: moment(t.ExpiresAt)}}
	})
}

// unlessInterrupted is for a command that goes on until it is stopped.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // that is how it ends
	}
	return err
}

// A chunkPrinter prints strings as running text, and any other chunk as a line of JSON.
type chunkPrinter struct {
	printer
	last int64
	// step is that of the last chunk. isInLine says that text has been printed since the last line break.
	step     string
	isInLine bool
}

func (p *chunkPrinter) print(chunks []api.Chunk) error {
	for _, c := range chunks {
		if err := p.printOne(c); err != nil {
			return err
		}
	}
	return nil
}

func (p *chunkPrinter) printOne(c api.Chunk) error {
	if p.json {
		return printLine(p.printer, c)
	}
	if missed := c.Number - p.last - 1; missed > 0 {
		p.remark(fmt.Sprintf("%d chunks are no longer kept", missed))
	}
	if c.Step != p.step {
		p.endLine()
	}
	p.last = c.Number
	p.step = c.Step

	var text string
	switch {
	case c.Number == 0:
		p.remark("all of that has been taken back, by a restore or by a later job with this id")
	case c.DropFrom != 0 && c.Step != "":
		p.remark(fmt.Sprintf("step %q starts again", c.Step))
	case c.DropFrom != 0:
		p.remark("the job starts again")
	case !strings.HasPrefix(string(c.Value), `"`) || json.Unmarshal(c.Value, &text) != nil:
		p.endLine()
		return printLine(p.printer, c.Value)
	case text != "":
		p.isInLine = !strings.HasSuffix(text, "\n")
		_, err := io.WriteString(escaper{to: p.out}, text)
		return err
	}
	return nil
}

func (p *chunkPrinter) remark(text string) {
	p.endLine()
	fmt.Fprintln(p.out, "---", text)
}

func (p *chunkPrinter) endLine() {
	if p.isInLine {
		fmt.Fprintln(p.out)
	}
	p.isInLine = false
}
