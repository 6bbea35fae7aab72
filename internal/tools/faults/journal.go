//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
)

// A journal gathers the history. It only grows.
type journal struct {
	mu       sync.Mutex
	recorded check.History
	revision int64 // up to which it has etcd's changes
}

func (j *journal) edit(change func(*check.History)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.recorded)
}

func (j *journal) report(r check.Report) {
	j.edit(func(h *check.History) { h.Reports = append(h.Reports, r) })
}

func (j *journal) history() (h check.History) {
	j.edit(func(now *check.History) { h = *now })
	return h
}

func (j *journal) reached() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.revision
}

// follow records every change. The run compacts only what it has.
func (j *journal) follow(ctx context.Context, client *clientv3.Client) error {
	var pace backoff.Loop
	for pace.Wait(ctx) {
		for reply := range client.Watch(clientv3.WithRequireLeader(ctx), "/", clientv3.WithPrefix(), clientv3.WithRev(j.reached()+1)) {
			if reply.CompactRevision != 0 {
				return errors.New("history was compacted before it was recorded")
			}
			j.edit(func(h *check.History) {
				for _, e := range reply.Events {
					key, ours := strings.CutPrefix(string(e.Kv.GetKey()), check.Prefix)
					j.revision = e.Kv.GetModRevision()
					if !ours {
						continue
					}
					h.Changes = append(h.Changes, check.Change{
						Revision: j.revision,
						Key:      key,
						Value:    string(e.Kv.GetValue()),
						Created:  e.Kv.GetCreateRevision(),
						Lease:    e.Kv.GetLease(),
					})
				}
			})
		}
	}
	return nil
}

type sentEvent struct {
	ID      string `json:"id"`
	Number  int64  `json:"number"`
	Payload []byte `json:"data_base64"`
}

// ServeHTTP is the receiver. It is slow enough for backlogs to form, and fails some
// calls.
func (j *journal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	verifier, _ := standard.NewWebhook(check.Secret) // which is well formed
	number, _ := strconv.ParseInt(r.Header.Get("Tenure-Event-Number"), 10, 64)
	token, _ := strconv.ParseInt(r.Header.Get("Tenure-Token"), 10, 64)
	a := check.Arrival{
		Webhook: r.Header.Get("Tenure-Webhook"),
		Path:    r.URL.Path,
		Token:   token,
		Signed:  verifier.Verify(body, r.Header) == nil,
	}
	a.Accepted = rand.IntN(30) != 0 && a.Webhook != check.Dead && (a.Webhook != "lasting-picky" || number%10 != 0)
	envelope := struct{ Events []sentEvent }{}
	if json.Unmarshal(body, &envelope) != nil { // the payload of a single event is no JSON
		envelope.Events = []sentEvent{{ID: r.Header.Get("Webhook-Id"), Number: number, Payload: body}}
	}
	j.edit(func(h *check.History) {
		a.Call = int64(len(h.Arrivals)) + 1
		for _, e := range envelope.Events {
			a.ID = e.ID
			a.Number = e.Number
			a.Body = string(e.Payload)
			h.Arrivals = append(h.Arrivals, a)
		}
	})
	backoff.Sleep(r.Context(), rand.N(30*time.Millisecond))
	if !a.Accepted {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (j *journal) save(o options) error {
	h := j.history()
	command := fmt.Appendf(nil, "-seed %d -duration %v -etcd %s -without %q -release %q\n", o.seed, o.duration, o.etcd, o.without, o.release)
	return errors.Join(
		os.WriteFile(filepath.Join(o.dir, "seed"), command, 0o600),
		saveLines(o.dir, "changes.jsonl", h.Changes),
		saveLines(o.dir, "reports.jsonl", h.Reports),
		saveLines(o.dir, "arrivals.jsonl", h.Arrivals))
}

func saveLines[T any](dir, name string, values []T) error {
	file, err := os.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	for value := range slices.Values(values) {
		_ = json.NewEncoder(out).Encode(value) // Flush reports it
	}
	return errors.Join(out.Flush(), file.Close())
}
