package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/store"
)

const followEvery = 500 * time.Millisecond

func (a *app) logsCommand() *cobra.Command {
	type request struct {
		api.JobLookup
		Follow bool `json:"follow" short:"f" doc:"go on until it has an outcome; with --json, print one object a line"`
	}
	return command("logs ID", api.JobsLogs.Summary, func(ctx context.Context, r request) error {
		lines := logPrinter{printer: a.printer}
		var answered time.Time
		for {
			log, err := ask(ctx, a, api.JobsLogs, r.JobLookup)
			switch {
			case errors.Is(err, store.ErrUnavailable) && time.Since(answered) < outagePatience:
			case err != nil:
				return err
			case a.json && !r.Follow:
				return printJSON(a.printer, log.Lines)
			default:
				answered = time.Now()
				r.Incarnation = log.Incarnation
				if err := lines.printNew(log.Lines); err != nil || !r.Follow || log.State.Final() {
					return err
				}
			}
			if !backoff.Sleep(ctx, followEvery) {
				return nil
			}
		}
	})
}

// A logPrinter prints each line of a log once, however often it is read.
type logPrinter struct {
	printer
	last api.LogLine
}

func (p *logPrinter) printNew(lines []api.LogLine) error {
	for _, line := range lines {
		if line.Token < p.last.Token || line.Token == p.last.Token && line.Number <= p.last.Number {
			continue
		}
		text, err := p.format(line)
		if err == nil {
			_, err = escaper{to: p.out}.Write(text)
		}
		if err != nil {
			return err
		}
		p.last = line
	}
	return nil
}

func (p *logPrinter) format(line api.LogLine) (text []byte, _ error) {
	if p.json {
		return show.JSON(line, "")
	}
	isRetried := line.Token != p.last.Token && line.Step == "" // the steps of a run have a new token after each wait
	if line.Attempt != p.last.Attempt || line.Node != p.last.Node || isRetried {
		text = fmt.Appendf(text, "--- attempt %d, on %s\n", line.Attempt, show.Printable(line.Node))
	}
	dropped := line.Number - 1
	if line.Token == p.last.Token {
		dropped -= p.last.Number
	}
	if dropped > 0 {
		text = fmt.Appendf(text, "--- %d lines were dropped\n", dropped)
	}
	words := []string{line.At.Format("2006-01-02T15:04:05.000Z07:00")}
	if line.Level != "" {
		words = append(words, line.Level)
	}
	if line.Step != "" {
		words = append(words, "["+line.Step+"]")
	}
	words = append(words, strings.ReplaceAll(line.Text, "\t", "    "))
	return fmt.Appendln(text, show.Printable(strings.Join(words, " "))), nil
}
