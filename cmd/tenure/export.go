package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/manifest"
	"github.com/tenure/tenure/internal/wire"
)

func (a *app) exportCommand() *cobra.Command {
	var whole bool
	cmd := a.online("export", `Print what is stored as a file for "apply", without secrets`, func(ctx context.Context, _ string) error {
		text, warnings, err := a.planner().Export(ctx, whole)
		if err != nil {
			return err
		}
		warn(warnings...)
		_, err = fmt.Fprint(a.out, text)
		return err
	})
	cmd.Long = cmd.Short + `.

Applying the file to the same store changes nothing. In another store each webhook gets
a new secret, and each "xxxxx" and OAuth client secret must be filled in.`
	cmd.Flags().BoolVar(&whole, "whole-urls", false, "write the paths and queries of URLs, and the headers of tenure.http jobs, which may be secrets")
	return cmd
}

func (a *app) importCommand() *cobra.Command {
	var zone string
	cmd := offline("import FILE", `Turn Kubernetes CronJobs or a crontab into a file for "apply"`, func(_ context.Context, path string) error {
		text, notCarried, err := manifest.Import(path, zone)
		if err != nil {
			return err
		}
		for _, line := range notCarried {
			fmt.Fprintln(os.Stderr, "tenure: not carried over:", wire.Printable(line))
		}
		_, err = fmt.Fprint(a.out, text)
		return err
	})
	cmd.Long = cmd.Short + `.

Each schedule gets a kind of its own. Its command is not part of a job: start a worker
for it with "tenure work". Standard error lists all that was not carried over.`
	cmd.Flags().StringVar(&zone, "tz", "", "the zone of the schedules that name none (default UTC)")
	return cmd
}
