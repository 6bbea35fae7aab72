package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/rpc"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A level says how bad a finding is. A problem stops work, or risks it.
type level string

const (
	fine    level = "ok"
	warning level = "warning"
	problem level = "problem"
)

type finding struct {
	Level   level  `json:"level"`
	Subject string `json:"subject"`
	Finding string `json:"finding"`
	Remedy  string `json:"remedy,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	return a.online("doctor", "Look for what is wrong, and say what to do; fail if there is a problem", func(ctx context.Context, _ string) error {
		findings := a.examineMembers(ctx)
		for _, examine := range []func(context.Context) ([]finding, error){a.examineAlarms, a.examineHistory, a.examineQueues, a.examineWebhooks, a.examineTopics} {
			found, err := examine(ctx)
			if findings = append(findings, found...); err != nil {
				return err
			}
		}
		var all []fact
		for _, f := range findings {
			all = append(all, fact{string(f.Level), f.Subject + ": " + f.Finding}, fact{"  remedy", f.Remedy})
		}
		err := describe(a.printer, findings, all)
		if err == nil && slices.ContainsFunc(findings, func(f finding) bool { return f.Level == problem }) {
			err = errors.New("there are problems")
		}
		return err
	})
}

const reclaim = `free space with "tenure jobs purge", or by deleting webhooks and topics, which still work; then run "etcdctl compact REVISION", "etcdctl defrag" and "etcdctl alarm disarm", in that order`

// examineMembers asks them all at once, so that those that are down cost one wait.
func (a *app) examineMembers(ctx context.Context) []finding {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	found := make([][]finding, len(a.etcdEndpoints()))
	var asking sync.WaitGroup
	for i, endpoint := range a.etcdEndpoints() {
		asking.Go(func() {
			status, err := a.client.Status(ctx, endpoint)
			found[i] = judgeMember("etcd "+endpoint, status, err)
		})
	}
	asking.Wait()
	return slices.Concat(found...)
}

func judgeMember(subject string, status *clientv3.StatusResponse, err error) []finding {
	if err != nil {
		return []finding{{warning, subject, "it gave no status: " + err.Error(), "see that the member is up, and that this user may ask"}}
	}
	version := finding{fine, subject, "version " + status.Version, ""}
	if err := rpc.CheckVersion(status.Version); err != nil {
		version = finding{warning, subject, err.Error(), "upgrade etcd"}
	}
	quota := cmp.Or(max(status.DbSizeQuota, 0), 2<<30) // 3.5 does not say, so it is taken as the default
	space := finding{fine, subject, fmt.Sprintf("its file is %d%% of the quota of %d MiB, and %d MiB of it is in use", 100*status.DbSize/quota, quota>>20, status.DbSizeInUse>>20), ""}
	switch {
	case status.DbSize < quota*8/10:
	case status.DbSizeInUse < quota/2:
		space.Level, space.Remedy = warning, `run "etcdctl defrag" on one member at a time`
	default:
		space.Level, space.Remedy = problem, "shorten retention, compact more often, or raise --quota-backend-bytes"
	}
	return []finding{version, space}
}

func (a *app) examineAlarms(ctx context.Context) ([]finding, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := a.client.AlarmList(ctx)
	if err != nil {
		return []finding{{warning, "etcd alarms", "they cannot be listed: " + err.Error(), `run "etcdctl alarm list" as root`}}, nil
	}
	var found []finding
	for _, alarm := range reply.Alarms {
		remedy := "replace the member, or restore the cluster from a snapshot"
		if alarm.GetAlarm() == pb.AlarmType_NOSPACE {
			remedy = reclaim
		}
		found = append(found, finding{problem, "etcd alarms", fmt.Sprintf("%v on member %x, so writes are refused", alarm.GetAlarm(), alarm.GetMemberID()), remedy})
	}
	return orFine(found, "etcd alarms", "none"), nil
}

// examineHistory finds the oldest revision that can still be read.
func (a *app) examineHistory(ctx context.Context) ([]finding, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key := strings.TrimSuffix(cmp.Or(a.prefix, "/tenure"), "/") + "/"
	reply, err := a.client.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("read etcd's revision: %w", err)
	}
	now := reply.Header.GetRevision()
	oldest := int64(1)
	for newest := now; oldest < newest; {
		mid := (oldest + newest) / 2
		switch _, err := a.client.Get(ctx, key, clientv3.WithRev(mid)); {
		case errors.Is(err, rpctypes.ErrCompacted):
			oldest = mid + 1
		case err != nil:
			return nil, fmt.Errorf("read etcd's history: %w", err)
		default:
			newest = mid
		}
	}
	return []finding{judgeHistory(oldest, now)}, nil
}

func judgeHistory(oldest, now int64) finding {
	const subject, remedy = "etcd history", `start etcd with --auto-compaction-retention=5m, or run the compactor ("tenure serve --compact"): history will fill the quota`
	switch {
	case oldest == 1 && now < 1000:
		return finding{fine, subject, fmt.Sprintf("not compacted yet, with only %d revisions", now), ""}
	case oldest == 1:
		return finding{warning, subject, fmt.Sprintf("never compacted, after %d revisions", now), remedy}
	case now-oldest > 1_000_000:
		return finding{warning, subject, fmt.Sprintf("last compacted %d revisions ago", now-oldest), remedy}
	}
	return finding{fine, subject, fmt.Sprintf("compacted; %d revisions are kept", now-oldest+1), ""}
}

func (a *app) examineQueues(ctx context.Context) (found []finding, err error) {
	queues, err := a.queues(ctx)
	for _, q := range queues {
		note := func(l level, text, remedy string) {
			found = append(found, finding{l, fmt.Sprintf("queue %q", q.Name), text, strings.ReplaceAll(remedy, "NAME", word(q.Name))})
		}
		if len(q.Workers) == 0 {
			note(warning, "it has no worker", "start a process that works it, or run: tenure queues delete NAME")
		}
		for _, kind := range slices.Sorted(maps.Keys(q.Unserved)) {
			note(problem, fmt.Sprintf("no worker handles kind %q, of which %d are ready", kind, q.Unserved[kind]),
				"start a process that handles it, or run: tenure jobs purge --queue NAME --state ready --kind "+word(kind))
		}
		if q.Paused {
			note(warning, fmt.Sprintf("it is paused, with %d ready", q.Counts[scheduler.Ready]), "tenure queues resume NAME")
		}
		if q.Full {
			note(problem, "it is full, and refuses jobs", "add workers, or raise the cap: tenure queues set NAME --max-backlog N")
		}
		if n := q.Counts[scheduler.Failed]; n > 0 {
			note(warning, fmt.Sprintf("%d of its jobs failed for good", n), "see why, then retry or purge them: tenure jobs list --queue NAME --state failed")
		}
		if n := q.Counts[scheduler.Corrupt]; n > 0 {
			note(problem, fmt.Sprintf("%d of its jobs are corrupt", n), "tenure jobs purge --queue NAME --state corrupt")
		}
		if q.Corrupt != "" {
			note(problem, q.Corrupt, "store its settings again: tenure queues set NAME")
		}
	}
	return orFine(found, "queues", fmt.Sprintf("%d, and nothing is stuck", len(queues))), err
}

func (a *app) examineWebhooks(ctx context.Context) (found []finding, err error) {
	webhooks, err := a.webhooks(ctx)
	for _, w := range webhooks {
		s := w.Status
		note := func(l level, text, remedy string) {
			found = append(found, finding{l, fmt.Sprintf("webhook %q", w.Name), text, strings.ReplaceAll(remedy, "NAME", word(w.Name))})
		}
		switch s.State {
		case "corrupt":
			note(problem, w.Corrupt, "for a cursor, run: tenure webhooks seek NAME --to oldest; for a spec, delete the webhook and create it again")
		case "disabled":
			note(problem, fmt.Sprintf("it is disabled, and %d behind: %s", s.Lag, w.Disabled), "mend the receiver, then run: tenure webhooks resume NAME")
		case "leaderless":
			note(problem, fmt.Sprintf("it is stalled without a leader, and %d behind", s.Lag), "start a node, with the --secret-key-file that encrypted it, if any")
		case "failing":
			note(problem, fmt.Sprintf("it is stalled, %d behind, and began to fail %s: %s", s.Lag, relative(s.FailingSince), answer(s.Attempts[len(s.Attempts)-1])),
				"mend the receiver; or run: tenure webhooks update NAME --url URL; or: tenure webhooks skip NAME")
		case "paused":
			note(warning, fmt.Sprintf("it is paused, and %d behind", s.Lag), "tenure webhooks resume NAME")
		}
	}
	return orFine(found, "webhooks", fmt.Sprintf("%d, and none is stalled", len(webhooks))), err
}

func (a *app) examineTopics(ctx context.Context) (found []finding, err error) {
	topics, err := collect(wire.Topics(ctx, a.hooks), 0)
	for _, t := range topics {
		subject := fmt.Sprintf("topic %q", t.Name)
		if t.Full {
			found = append(found, finding{problem, subject, "it is full, and refuses events",
				"give the webhook that is furthest behind a --max-backlog, or run: tenure topics set " + word(t.Name) + " --max-events N --max-bytes N"})
		}
		if t.Corrupt != "" {
			found = append(found, finding{problem, subject, t.Corrupt, "delete its webhooks and the topic, and create them again"})
		}
	}
	return orFine(found, "topics", fmt.Sprintf("%d, and none is full", len(topics))), err
}

func orFine(found []finding, subject, text string) []finding {
	if len(found) == 0 {
		return []finding{{fine, subject, text, ""}}
	}
	return found
}

var plainWord = regexp.MustCompile(`^\w[\w./-]*$`)

// word quotes a name for a shell, since remedies get pasted into one.
func word(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(printable(name), "'", `'\''`) + "'"
}
