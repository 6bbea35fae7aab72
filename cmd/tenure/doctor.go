package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/internal/kv/rpc"
)

func (a *app) doctorCommand() *cobra.Command {
	return a.online("doctor", "Look for what is wrong, and say what to do; fail if there is a problem", func(ctx context.Context, _ string) error {
		findings, err := a.examine(ctx)
		if err != nil {
			return err
		}
		var all []fact
		for _, f := range findings {
			all = append(all, fact{name: string(f.Level), value: f.Subject + ": " + f.Finding}, fact{name: "  remedy", value: f.Remedy})
		}
		err = describe(a.printer, findings, all)
		if err == nil && slices.ContainsFunc(findings, func(f health.Finding) bool { return f.Level == health.Problem }) {
			err = errors.New("there are problems")
		}
		return err
	})
}

func (a *app) examine(ctx context.Context) ([]health.Finding, error) {
	examiner := health.Examiner{Store: a.store, Jobs: a.jobs, Hooks: a.hooks}
	ofMembers := a.examineMembers(ctx)
	ofAlarms := a.examineAlarms(ctx, examiner)
	ofHistory, err := a.examineHistory(ctx)
	if err != nil {
		return nil, err
	}
	queues, err := a.jobs.Statuses(ctx)
	if err != nil {
		return nil, err
	}
	ofPrefix, err := a.examinePrefix(ctx, len(queues))
	if err != nil {
		return nil, err
	}
	ofWork, err := examiner.Work(ctx, queues)
	if err != nil {
		return nil, err
	}
	ofWebhooks, err := examiner.Webhooks(ctx)
	return slices.Concat(ofMembers, ofAlarms, ofHistory, ofPrefix, ofWork, ofWebhooks), err
}

func finding(level health.Level, subject, text, remedy string) health.Finding {
	return health.Finding{Level: level, Subject: subject, Finding: text, Remedy: remedy}
}

// examineMembers asks them all at once, so that those that are down cost one wait.
func (a *app) examineMembers(ctx context.Context) []health.Finding {
	found := make([][]health.Finding, len(a.etcdEndpoints()))
	var asking sync.WaitGroup
	for i, endpoint := range a.etcdEndpoints() {
		asking.Go(func() { found[i] = a.examineMember(ctx, endpoint) })
	}
	asking.Wait()
	return slices.Concat(found...)
}

func (a *app) examineMember(ctx context.Context, endpoint string) []health.Finding {
	subject := "etcd " + endpoint
	status, err := a.status(ctx, endpoint)
	if err == nil {
		return []health.Finding{judgeVersion(subject, status.Version), judgeSpace(subject, status)}
	}
	if !errors.Is(err, rpctypes.ErrPermissionDenied) {
		return []health.Finding{finding(health.Warning, subject, "it gave no status: "+err.Error(), "see that the member is up")}
	}
	size := finding(health.Warning, subject, "it tells only root how much space it uses", "run this with root's --user")
	version, err := a.askVersion(ctx, endpoint)
	if err != nil {
		text := "its version is unknown, and it refuses its status as etcd does up to 3.6.11: " + err.Error()
		return []health.Finding{finding(health.Warning, subject, text, "see that it is 3.5.33, 3.6.14, 3.7.1 or later"), size}
	}
	return []health.Finding{judgeVersion(subject, version), size}
}

// askVersion uses the page that etcd shows to anyone.
func (a *app) askVersion(ctx context.Context, endpoint string) (string, error) {
	if !strings.Contains(endpoint, "://") {
		scheme := "http://"
		if a.clientTLS != nil {
			scheme = "https://"
		}
		endpoint = scheme + endpoint
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(endpoint, "/")+"/version", nil)
	if err != nil {
		return "", err
	}
	resp, err := (&http.Transport{TLSClientConfig: a.clientTLS, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	var page struct {
		Server string `json:"etcdserver"`
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, 4<<10)).Decode(&page)
	return page.Server, err
}

func judgeVersion(subject, version string) health.Finding {
	if err := rpc.CheckVersion(version); err != nil {
		return finding(health.Warning, subject, err.Error(), "upgrade etcd")
	}
	return finding(health.Fine, subject, "version "+version, "")
}

func judgeSpace(subject string, status *clientv3.StatusResponse) health.Finding {
	size := status.DbSize
	inUse := status.DbSizeInUse
	quota := status.DbSizeQuota
	if quota <= 0 {
		return finding(health.Fine, subject, fmt.Sprintf("its file has %d MiB, and %d MiB of it is in use; it does not report its quota", size>>20, inUse>>20), "")
	}
	text := fmt.Sprintf("its file is %d%% of the quota of %d MiB, and %d MiB of it is in use", 100*size/quota, quota>>20, inUse>>20)
	switch {
	case size < quota*8/10:
		return finding(health.Fine, subject, text, "")
	case inUse < quota/2:
		return finding(health.Warning, subject, text, `run "tenure recover-space"`)
	}
	return finding(health.Problem, subject, text, "shorten retention, compact more often, or raise --quota-backend-bytes")
}

// examineAlarms falls back on what any user who may write can find out.
func (a *app) examineAlarms(ctx context.Context, examiner health.Examiner) []health.Finding {
	const subject = "etcd alarms"
	reply, err := rpc.Once(ctx, requestTimeout, a.client.AlarmList)
	if err != nil {
		return append(examiner.Space(ctx), finding(health.Warning, subject, "they cannot be listed: "+err.Error(), `run "etcdctl alarm list" as root`))
	}
	var found []health.Finding
	for _, alarm := range reply.Alarms {
		remedy := "replace the member, or restore the cluster from a snapshot"
		if alarm.GetAlarm() == pb.AlarmType_NOSPACE {
			remedy = health.RecoverSpace
		}
		found = append(found, finding(health.Problem, subject, fmt.Sprintf("%v on member %x, so writes are refused", alarm.GetAlarm(), alarm.GetMemberID()), remedy))
	}
	return health.OrFine(found, subject, "none")
}

// keyPrefix is how each key of the store begins.
func (a *app) keyPrefix() string { return strings.TrimSuffix(cmp.Or(a.prefix, "/tenure"), "/") + "/" }

// examinePrefix warns of a store without work. That is what a mistyped prefix opens, and nothing is stuck in it.
func (a *app) examinePrefix(ctx context.Context, queues int) ([]health.Finding, error) {
	topics, err := a.hooks.Topics(ctx)
	if err != nil || queues > 0 || len(topics) > 0 {
		return nil, err
	}
	text := fmt.Sprintf("there is no queue and no topic under %q", a.keyPrefix())
	return []health.Finding{finding(health.Warning, "store", text, "if you expect some, check --prefix and --endpoints")}, nil
}

// examineHistory finds the oldest revision that can still be read.
func (a *app) examineHistory(ctx context.Context) ([]health.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := a.keyPrefix()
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
	return []health.Finding{judgeHistory(oldest, now)}, nil
}

func judgeHistory(oldest, now int64) health.Finding {
	const subject, remedy = "etcd history", `start etcd with --auto-compaction-retention=5m, or run the compactor ("tenure serve --compact"), or history will fill the quota; the etcd inside "tenure serve" compacts by itself`
	switch {
	case oldest == 1 && now < 1000:
		return finding(health.Fine, subject, fmt.Sprintf("not compacted yet, with only %d revisions", now), "")
	case oldest == 1:
		return finding(health.Warning, subject, fmt.Sprintf("never compacted, after %d revisions", now), remedy)
	case now-oldest > 1_000_000:
		return finding(health.Warning, subject, fmt.Sprintf("last compacted %d revisions ago", now-oldest), remedy)
	}
	return finding(health.Fine, subject, fmt.Sprintf("compacted; %d revisions are kept", now-oldest+1), "")
}
