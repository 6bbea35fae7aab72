package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/history/tables"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/server"
)

func (a *app) clusterCommand() *cobra.Command {
	return group("cluster", "Inspect and mend etcd's members",
		command("status", api.ClusterStatus.Summary+"; fail without a quorum", a.clusterStatus),
		list(a, "backups", api.ClusterBackups, "TAKEN\tHOST\tFILE\tREVISION", func(b api.Backup) []string {
			return []string{b.TakenAt.Format(time.RFC3339), b.Host, b.File, number(b.Revision)}
		}),
		act(a, "remove NAME", api.ClusterRemove, "removed"),
		local(command("env", "Print the variables with which etcdctl gets in", a.clusterEnv)),
		a.recoverCommand())
}

func (a *app) members(ctx context.Context) ([]api.Member, error) {
	if a.server != "" {
		return askAll(ctx, a, api.ClusterStatus, api.Paging{})
	}
	etcd, err := a.bareEtcd(ctx)
	if err != nil {
		return nil, err
	}
	return etcd.Members(ctx)
}

func (a *app) clusterStatus(ctx context.Context, _ api.Nothing) error {
	members, err := a.members(ctx)
	if err != nil {
		return err
	}
	err = table(a.printer, members, "NAME\tROLE\tHEALTHY\tPEER\tENDPOINT\tVERSION\tMiB\tPROBLEM", func(m api.Member) []string {
		role := "follower"
		if m.Leader {
			role = "leader"
		} else if m.Learner {
			role = "learner"
		}
		return []string{m.Name, role, strconv.FormatBool(m.Healthy), m.Peer, m.Endpoint, m.Version, number(m.Bytes >> 20), m.Problem}
	})
	if api.Spare(members) < 0 {
		return errors.New(health.Resilience(members) + ": " + health.NoQuorum)
	}
	if !a.json {
		fmt.Fprintf(a.out, "\n%s.\n", health.Resilience(members))
	}
	return err
}

func (a *app) clusterEnv(context.Context, api.Nothing) error {
	endpoints := a.etcdEndpoints()
	path := cmp.Or(a.secretFile, trust.SecretProfile.Find(endpoints[0]))
	if path == "" {
		return fmt.Errorf(`no "tenure serve" of this user runs at %s: start it, or give --endpoints and --cluster-secret-file`, endpoints[0])
	}
	secrets, err := trust.ReadSecrets(path)
	if err != nil {
		return err
	}
	id, err := secrets.Identity()
	if err != nil {
		return err
	}
	dir, err := trust.ConfigDir()
	if err != nil {
		return err
	}
	files, err := id.Write(filepath.Join(dir, "certificates", id.Authority()))
	if err != nil {
		return err
	}

	type variables struct {
		Endpoints   string `json:"ETCDCTL_ENDPOINTS"`
		Authorities string `json:"ETCDCTL_CACERT"`
		Certificate string `json:"ETCDCTL_CERT"`
		Key         string `json:"ETCDCTL_KEY"`
	}
	urls := make([]string, len(endpoints))
	for i, endpoint := range endpoints {
		urls[i] = "https://" + strings.TrimPrefix(strings.TrimPrefix(endpoint, "https://"), "http://")
	}
	v := variables{Endpoints: strings.Join(urls, ","), Authorities: files.Authorities, Certificate: files.Certificate, Key: files.Key}
	if a.json {
		return printJSON(a.printer, v)
	}
	for _, f := range facts(v) {
		fmt.Fprintf(a.out, "export %s=%s\n", f.name, show.ShellWord(f.value))
	}
	return nil
}

// inFolder is the flag of a command that works on a stopped member.
type inFolder struct {
	Dir string `json:"data_dir" doc:"the member's data folder (default tenure-data)"`
}

// dir takes the folder from where "serve" would.
func (f inFolder) dir() string { return cmp.Or(f.Dir, os.Getenv("TENURE_DATA_DIR"), "tenure-data") }

func (a *app) recoverCommand() *cobra.Command {
	cmd := command("recover", "Bring a cluster back from one survivor, after most members are lost for good", func(ctx context.Context, f inFolder) error {
		restored, err := server.Recover(ctx, f.dir())
		if err != nil {
			return err
		}
		return a.printRestored(f.dir(), restored)
	})
	cmd.Long = cmd.Short + `.

Stop every member. Run this on the folder of the survivor that ran last, and start that
member as before. Then start the others with empty folders. What the lost members had
committed and the survivor had not yet learned is lost.`
	return local(cmd)
}

func (a *app) backupCommand() *cobra.Command {
	type request struct {
		File string `json:"file"`
	}
	cmd := command("backup FILE", "Save all of a running etcd in a file, with its SQLite archive", func(ctx context.Context, r request) error {
		etcd, err := a.bareEtcd(ctx)
		if err != nil {
			return err
		}
		info, err := server.Backup(ctx, etcd.Client, r.File)
		if err != nil {
			return err
		}
		if info.ArchiveBytes == 0 && a.hasArchiveFile(ctx) {
			return fmt.Errorf(`%s has etcd, and lacks the archive: that is a file which no member that answers has; start the member that has it, or see "tenure archive status"`, r.File)
		}
		withArchive := ""
		if info.ArchiveBytes > 0 {
			withArchive = " and the archive"
		}
		return say(a.printer, info, "%s: %s keys at revision %s%s, as of %s, checked", r.File, number(info.Keys), number(info.Revision), withArchive, info.TakenAt.Format(time.RFC3339))
	})
	cmd.Long = cmd.Short + `.

Only its owner can read the file. It has every job, event and webhook's secret, but neither
the cluster's secret nor the keys of --secret-key-file: keep those apart. An archive in
PostgreSQL needs a backup of its own, made after this one.`
	return local(cmd)
}

func (a *app) restoreCommand() *cobra.Command {
	type request struct {
		File string `json:"file"`
		inFolder
	}
	cmd := command("restore FILE", "Make a data folder from a backup", func(_ context.Context, r request) error {
		restored, err := server.Restore(r.File, r.dir())
		if err != nil {
			return err
		}
		return a.printRestored(r.dir(), restored)
	})
	cmd.Long = cmd.Short + `.

Stop every member. Restore on one of them, and start it as before. Then start the others
with empty folders. The revision moves on, so that no fencing token is issued twice.`
	return local(cmd)
}

func (a *app) printRestored(dir string, r server.Restored) error {
	return describe(a.printer, r, []fact{
		{name: "folder", value: dir},
		{name: "goes back to", value: moment(r.Time)},
		{name: "lost", value: "the jobs, events and settings that were stored after that"},
		{name: "runs again", value: fmt.Sprintf("%d jobs and runs that were unfinished then (%d were running), even if they have finished since\n"+
			"ticks of %d schedules since then, as far as each runs missed ticks\n"+
			"deliveries of the events that webhooks had not been sent by then", r.Unfinished, r.Running, r.Schedules)},
		{name: "revision", value: number(r.Revision) + ", which is above every token that was issued"},
		{name: "archive", value: r.Archive},
		{name: "earlier data", value: r.SetAside},
		{name: "next", value: `start "tenure serve" on this folder, and any other members with empty folders`},
	})
}

// hasArchiveFile reports whether the store's archive is in SQLite, at a member of its etcd.
func (a *app) hasArchiveFile(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := a.etcd.Get(ctx, history.StateKey(kv.Root(a.keyPrefix())))
	if err != nil || len(found.Kvs) == 0 {
		return false
	}
	state, _ := history.DecodeState(kv.Entry{Value: found.Kvs[0].GetValue(), Created: found.Kvs[0].GetCreateRevision()}) // a corrupt one names none
	return state.Dialect == tables.SQLite.Name && state.Address != ""
}
