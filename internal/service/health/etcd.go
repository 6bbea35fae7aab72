package health

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// requestTimeout bounds each question to a member.
const requestTimeout = 4 * time.Second

// An Etcd is the cluster under a store.
type Etcd struct {
	Client *clientv3.Client
	Prefix string // of the store
}

// Examine judges its members, its alarms and its history.
func (e Etcd) Examine(ctx context.Context, examiner Examiner) ([]api.Finding, error) {
	ofMembers := e.examineMembers(ctx)
	ofAlarms := e.examineAlarms(ctx, examiner)
	ofHistory, err := e.examineHistory(ctx)
	return slices.Concat(ofMembers, e.examineCluster(ctx), ofAlarms, ofHistory), err
}

func finding(level api.Level, subject, text, remedy string) api.Finding {
	return api.Finding{Level: level, Subject: subject, Finding: text, Remedy: remedy}
}

func (e Etcd) examineMembers(ctx context.Context) (found []api.Finding) {
	for _, r := range e.ask(ctx, e.Client.Endpoints()) {
		found = append(found, e.examineMember(ctx, r.endpoint, r.status, r.err)...)
	}
	return found
}

func (e Etcd) examineMember(ctx context.Context, endpoint string, status *clientv3.StatusResponse, err error) []api.Finding {
	subject := "etcd " + endpoint
	if err == nil {
		return []api.Finding{judgeVersion(subject, status.Version), judgeSpace(subject, status)}
	}
	if !errors.Is(err, rpctypes.ErrPermissionDenied) {
		return []api.Finding{finding(api.Warning, subject, "it gave no status: "+err.Error(), "see that the member is up")}
	}
	size := finding(api.Warning, subject, "it tells only root how much space it uses", "run this with root's --user")
	version, err := e.askVersion(ctx, endpoint)
	if err != nil {
		text := "its version is unknown, and it refuses its status as etcd does up to 3.6.11: " + err.Error()
		return []api.Finding{finding(api.Warning, subject, text, "see that it is 3.5.33, 3.6.14, 3.7.1 or later"), size}
	}
	return []api.Finding{judgeVersion(subject, version), size}
}

// askVersion uses the page that etcd shows to anyone.
func (e Etcd) askVersion(ctx context.Context, endpoint string) (string, error) {
	if !strings.Contains(endpoint, "://") {
		scheme := "http://"
		if rpc.TLSOf(e.Client) != nil {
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
	resp, err := (&http.Transport{TLSClientConfig: rpc.TLSOf(e.Client), DisableKeepAlives: true}).RoundTrip(req)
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

func judgeVersion(subject, version string) api.Finding {
	if err := rpc.CheckVersion(version); err != nil {
		return finding(api.Warning, subject, err.Error(), "upgrade etcd")
	}
	return finding(api.Fine, subject, "version "+version, "")
}

func judgeSpace(subject string, status *clientv3.StatusResponse) api.Finding {
	size := status.DbSize
	inUse := status.DbSizeInUse
	quota := status.DbSizeQuota
	if quota <= 0 {
		return finding(api.Fine, subject, fmt.Sprintf("its file has %d MiB, and %d MiB of it is in use; it does not report its quota", size>>20, inUse>>20), "")
	}
	text := fmt.Sprintf("its file is %d%% of the quota of %d MiB, and %d MiB of it is in use", 100*size/quota, quota>>20, inUse>>20)
	switch {
	case size < quota*8/10:
		return finding(api.Fine, subject, text, "")
	case inUse < quota/2:
		return finding(api.Warning, subject, text, `run "tenure recover-space"`)
	}
	return finding(api.Problem, subject, text, "shorten retention, compact more often, or raise --quota-backend-bytes")
}

// examineAlarms falls back on what any user who may write can find out.
func (e Etcd) examineAlarms(ctx context.Context, examiner Examiner) []api.Finding {
	const subject = "etcd alarms"
	reply, err := rpc.Once(ctx, requestTimeout, e.Client.AlarmList)
	if err != nil {
		return append(examiner.Space(ctx), finding(api.Warning, subject, "they cannot be listed: "+err.Error(), `run "etcdctl alarm list" as root`))
	}
	var found []api.Finding
	for _, alarm := range reply.Alarms {
		remedy := "replace the member, or restore the cluster from a snapshot"
		if alarm.GetAlarm() == pb.AlarmType_NOSPACE {
			remedy = RecoverSpace
		}
		found = append(found, finding(api.Problem, subject, fmt.Sprintf("%v on member %x, so writes are refused", alarm.GetAlarm(), alarm.GetMemberID()), remedy))
	}
	return OrFine(found, subject, "none")
}

// examineHistory finds the oldest revision that can still be read.
func (e Etcd) examineHistory(ctx context.Context) ([]api.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := e.Prefix
	reply, err := e.Client.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("read etcd's revision: %w", err)
	}
	now := reply.Header.GetRevision()
	oldest := int64(1)
	for newest := now; oldest < newest; {
		mid := (oldest + newest) / 2
		switch _, err := e.Client.Get(ctx, key, clientv3.WithRev(mid)); {
		case errors.Is(err, rpctypes.ErrCompacted):
			oldest = mid + 1
		case err != nil:
			return nil, fmt.Errorf("read etcd's history: %w", err)
		default:
			newest = mid
		}
	}
	return []api.Finding{judgeHistory(oldest, now)}, nil
}

func judgeHistory(oldest, now int64) api.Finding {
	const subject, remedy = "etcd history", `start etcd with --auto-compaction-retention=5m, or run the compactor ("tenure serve --compact"), or history will fill the quota; the etcd inside "tenure serve" compacts by itself`
	switch {
	case oldest == 1 && now < 1000:
		return finding(api.Fine, subject, fmt.Sprintf("not compacted yet, with only %d revisions", now), "")
	case oldest == 1:
		return finding(api.Warning, subject, fmt.Sprintf("never compacted, after %d revisions", now), remedy)
	case now-oldest > 1_000_000:
		return finding(api.Warning, subject, fmt.Sprintf("last compacted %d revisions ago", now-oldest), remedy)
	}
	return finding(api.Fine, subject, fmt.Sprintf("compacted; %d revisions are kept", now-oldest+1), "")
}
