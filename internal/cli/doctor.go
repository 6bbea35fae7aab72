package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
)

func (a *app) doctorCommand() *cobra.Command {
	return command("doctor", "Look for what is wrong, and say what to do; fail if there is a problem", func(ctx context.Context, _ api.Nothing) error {
		findings, err := askAll(ctx, a, api.Doctor, api.DoctorQuery{Full: true})
		if err != nil {
			return err
		}
		var all []fact
		for _, f := range findings {
			all = append(all, fact{name: string(f.Level), value: f.Subject + ": " + f.Finding}, fact{name: "  remedy", value: f.Remedy})
		}
		err = describe(a.printer, findings, all)
		if err == nil && slices.ContainsFunc(findings, func(f api.Finding) bool { return f.Level == api.Problem }) {
			err = errors.New("there are problems")
		}
		return err
	})
}

func (a *app) leadersCommand() *cobra.Command {
	return list(a, "leaders", api.Leaders, "KIND\tNAME\tHOLDER\tTOKEN\tWAITING", func(l api.Leader) []string {
		return []string{l.Kind, strings.TrimSpace(l.Owner + " " + l.Name), l.Node, number(l.Token), number(l.Waiting)}
	})
}

func (a *app) recoverSpaceCommand() *cobra.Command {
	cmd := command("recover-space", api.RecoverSpace.Summary, func(ctx context.Context, _ api.Nothing) error {
		recovery, err := a.recoverSpace(ctx)
		if err != nil {
			return err
		}
		err = table(a.printer, recovery.Members, "MEMBER\tENDPOINT\tMiB BEFORE\tMiB AFTER", func(m api.RecoveredMember) []string {
			return []string{m.Name, m.Endpoint, number(m.Before >> 20), number(m.After >> 20)}
		})
		if err == nil && recovery.Problem != "" {
			err = errors.New(recovery.Problem)
		}
		return err
	})
	cmd.Long = cmd.Short + `.

It discards all of the cluster's history, defragments one member at a time, and lifts
the alarm. It deletes no job, event or record. A member answers nothing while it is
defragmented. It finds the members that --endpoints leaves out.`
	return cmd
}

func (a *app) recoverSpace(ctx context.Context) (api.Recovery, error) {
	if a.server != "" {
		return ask(ctx, a, api.RecoverSpace, api.Nothing{})
	}
	etcd, err := a.bareEtcd(ctx)
	if err != nil {
		return api.Recovery{}, err
	}
	return etcd.RecoverSpace(ctx)
}
