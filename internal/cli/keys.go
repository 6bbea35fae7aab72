package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/kv/trust"
)

const defaultDashboard = "127.0.0.1:8080"

func (a *app) keysCommand() *cobra.Command {
	return group("keys", "Give each caller of a server a key, with a role and a scope",
		command("create NAME", api.KeysCreate.Summary, a.createKey),
		list(a, "list", api.KeysList, "NAME\tROLE\tSCOPE\tLIMITS\tCREATED\tBY\tEXPIRES", func(k api.Key) []string {
			return []string{k.Name, string(k.Role), summary(k.Scope), summary(k.Allowance), relative(k.CreatedAt), k.CreatedBy, relative(k.ExpiresAt)}
		}),
		act(a, "revoke NAME", api.KeysRevoke, "revoked"),
		command("print", `Print the admin's key that your running "tenure serve" has made`, a.printKey))
}

// createKey prints a key even if it only may have been stored.
func (a *app) createKey(ctx context.Context, k api.NewKey) error {
	issued, err := ask(ctx, a, api.KeysCreate, k)
	if issued.Token == "" {
		return err
	}
	done := "created"
	if err != nil {
		done = "may have been created"
	}
	if !a.json {
		fmt.Fprintf(os.Stderr, "%s: %s. The key is shown only now:\n", show.Printable(k.Name), done) // so that the key alone can go to a file
	}
	return errors.Join(err, say(a.printer, issued, "%s", issued.Token))
}

func (a *app) printKey(context.Context, api.Nothing) error {
	addresses := a.endpoints
	if server, err := url.Parse(a.server); a.server != "" && err == nil {
		addresses = []string{server.Host}
	} else if len(addresses) == 0 {
		addresses = []string{tenure.DefaultEndpoint, defaultDashboard}
	}
	for _, address := range addresses {
		if profile := trust.KeyProfile.Find(address); profile != "" {
			key, err := textfile.ReadSecret(profile)
			if err != nil {
				return err
			}
			type printed struct {
				Key string `json:"key"`
			}
			return say(a.printer, printed{Key: key}, "%s", key)
		}
	}
	return fmt.Errorf(`no "tenure serve" of this user has left a key for %s: give its address with --server; one with --token-file or --no-auth makes none`, strings.Join(addresses, " or "))
}

func (a *app) auditCommand() *cobra.Command {
	cmd := list(a, "list", api.AuditList, "TIME\tACTOR\tFROM\tOPERATION\tQUEUE\tRECORD\tOUTCOME\tDETAILS", auditRow)
	return group("audit", "See who did what", limitByDefault(cmd, "100"))
}

func auditRow(e api.AuditEntry) []string {
	outcome := e.Outcome
	if e.Code != "" {
		outcome += " (" + string(e.Code) + ")"
	}
	if e.Count > 0 {
		outcome += ", " + number(e.Count) + " jobs"
	}
	if e.Unrecorded > 0 {
		outcome += ", after " + number(e.Unrecorded) + " without an entry"
	}
	return []string{e.Time.Format(time.RFC3339), e.Actor, e.From, e.Operation, e.Queue, e.Record, outcome, shorten(e.Details)}
}

func lastAct(act *api.Act) fact {
	if act == nil {
		return fact{}
	}
	return fact{name: "last act", value: fmt.Sprintf("%s by %s, %s", path.Base(act.Operation), act.Actor, moment(act.Time))}
}
