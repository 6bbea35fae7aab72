package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/service/manifest"
)

func (a *app) exportCommand() *cobra.Command {
	type request struct {
		WholeURLs bool `json:"whole_urls" doc:"write the paths and queries of URLs, and the headers of tenure.http jobs, which may be secrets"`
	}
	cmd := command("export", api.Export.Summary, func(ctx context.Context, r request) error {
		op := api.Export
		if r.WholeURLs {
			op = api.ExportWhole
		}
		file, err := ask(ctx, a, op, api.Nothing{})
		if err != nil {
			return err
		}
		warn(file.Warnings.Warnings...)
		_, err = fmt.Fprint(a.out, file.Text)
		return err
	})
	cmd.Long = cmd.Short + `.

Applying the file to the same store changes nothing. In another store each webhook gets
a new secret, and each "xxxxx" and OAuth client secret must be filled in.`
	return cmd
}

func (a *app) importCommand() *cobra.Command {
	type request struct {
		File string `json:"file"`
		TZ   string `json:"tz" doc:"the zone of the schedules that name none (default UTC)"`
	}
	cmd := command("import FILE", `Turn Kubernetes CronJobs or a crontab into a file for "apply"`, func(_ context.Context, r request) error {
		text, notCarried, err := manifest.Import(r.File, r.TZ)
		if err != nil {
			return err
		}
		for _, line := range notCarried {
			fmt.Fprintln(os.Stderr, "tenure: not carried over:", show.Printable(line))
		}
		_, err = fmt.Fprint(a.out, text)
		return err
	})
	cmd.Long = cmd.Short + `.

Each schedule gets a kind of its own. Its command is not part of a job: start a worker
for it with "tenure work". Standard error lists all that was not carried over.`
	return cmd
}
