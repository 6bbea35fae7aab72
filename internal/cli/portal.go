package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
)

func (a *app) portalCommand() *cobra.Command {
	return group("portal", "Let customers manage their own webhooks, on a page of their own",
		command("link TENANT", api.PortalLinks.Summary, a.linkToPortal),
		get(a, "get", api.PortalSettings, facts[api.PortalSpec]),
		formCommand("set", "Change those of the portal's settings that are given", a.setPortal))
}

func (a *app) linkToPortal(ctx context.Context, n api.NewPortalLink) error {
	link, err := ask(ctx, a, api.PortalLinks, n)
	if err != nil {
		return err
	}
	if strings.HasPrefix(link.URL, "/") {
		server, _, _ := strings.Cut(a.server, ",")
		link.URL = strings.TrimSuffix(cmp.Or(server, "http://"+defaultDashboard), "/") + link.URL
	}
	return say(a.printer, link, "%s", link.URL)
}

func (a *app) setPortal(ctx context.Context, _ api.PortalSpec, given form[api.PortalSpec]) error {
	stored, err := ask(ctx, a, api.PortalSettings, api.Nothing{})
	if err != nil && api.CodeOf(err) != api.Corrupt {
		return err
	}
	if _, err := ask(ctx, a, api.PortalPut, given.over(stored)); err != nil {
		return err
	}
	return a.done("portal", "stored")
}
