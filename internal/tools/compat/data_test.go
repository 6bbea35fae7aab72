//go:build unix

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

// A shop is a store with enough queues and webhooks that each of two nodes leads some.
type shop struct {
	t        *testing.T
	receiver *receiver
	keys     string
	sent     []string
}

const spread = 6

func newShop(t *testing.T) *shop {
	s := &shop{t: t, receiver: newReceiver(t), keys: filepath.Join(t.TempDir(), "keys")}
	require.NoError(t, os.WriteFile(s.keys, []byte(strings.Repeat("ab", 32)+"\n"), 0o600))
	return s
}

func (s *shop) open(n *node, by tree) {
	for i := range spread {
		name := fmt.Sprint("n", i)
		n.run(by, "webhooks", "create", name, "--topic", "t", "--url", s.receiver.url+"/"+name, "--secret-key-file", s.keys)
		n.run(by, "queues", "set", name, "--concurrency", "5")
	}
	n.run(by, "schedules", "put", "pulse", "--cron", "@every 1s", "--kind", "publish", "--args", `{"topic":"t","type":"pulse","data":0}`)
}

// order enqueues, in each queue, a job that publishes an event. Its body has a key of its own.
func (s *shop) order(n *node, by tree, flags ...string) (ids []string) {
	for i := range spread {
		id := fmt.Sprint("o", len(s.sent))
		payload := fmt.Sprintf("%q", id+strings.Repeat(".", 300))
		args := `{"topic":"t","type":"order","data":` + payload + `}`
		n.run(by, append([]string{"jobs", "enqueue", "publish", "--queue", fmt.Sprint("n", i), "--id", id, "--args", args}, flags...)...)
		s.sent, ids = append(s.sent, payload), append(ids, id)
	}
	return ids
}

func (s *shop) each(n *node, by tree, verb string, ids []string) {
	for i, id := range ids {
		n.run(by, "jobs", verb, id, "--queue", fmt.Sprint("n", i))
	}
}

// delivered waits until every order has reached every webhook, and the schedule has ticked again.
func (s *shop) delivered() {
	pulses := s.receiver.count("/n0", "0")
	Until(s.t, "the schedule has ticked", func() bool { return s.receiver.count("/n0", "0") > pulses })
	for _, payload := range s.sent {
		for i := range spread {
			path := fmt.Sprint("/n", i)
			Until(s.t, "each order has arrived", func() bool { return s.receiver.count(path, payload) > 0 })
			require.Equal(s.t, 1, s.receiver.count(path, payload))
		}
	}
}

func TestBinariesWorkSideBySide(t *testing.T) {
	eachRelease(t, func(t *testing.T, release tree) {
		s := newShop(t)
		flags := []string{"--endpoints", Start(t).Endpoint(), "--secret-key-file", s.keys}
		old, next := serve(t, release, flags...), serve(t, current, flags...)
		s.open(old, release)
		Until(t, "each leads a queue and a webhook", func() bool {
			leaders := strings.Join(strings.Fields(next.run(current, "leaders")), " ")
			return leads(leaders, "queue", release) && leads(leaders, "queue", current) &&
				leads(leaders, "webhook", release) && leads(leaders, "webhook", current)
		})
		s.each(old, current, "wait", s.order(old, release))
		s.each(old, release, "wait", s.order(old, current))
		s.delivered()

		old.stop()
		s.order(next, release)
		s.delivered()
		old = serve(t, release, flags...)
		next.stop()
		s.order(old, current)
		s.delivered()
	})
}

func leads(leaders, kind string, who tree) bool {
	for i := range spread {
		if strings.Contains(leaders, fmt.Sprintf("%s n%d %s ", kind, i, who.name)) {
			return true
		}
	}
	return false
}

func TestDataIsHandedOverAndBack(t *testing.T) {
	eachRelease(t, func(t *testing.T, release tree) {
		s := newShop(t)
		flags := []string{"--data-dir", t.TempDir(), "--secret-key-file", s.keys}
		owner, n := release, serve(t, release, flags...)
		s.open(n, release)
		for _, heir := range []tree{current, release} {
			n.run(owner, "webhooks", "pause", "n1")
			finished := s.order(n, owner)
			s.each(n, owner, "wait", finished)
			waiting := s.order(n, owner, "--in", "1h")
			before := n.run(owner, "jobs", "get", finished[0], "--queue", "n0", "--json")
			n.stop()

			owner, n = heir, serve(t, heir, flags...)
			require.JSONEq(t, before, n.run(owner, "jobs", "get", finished[0], "--queue", "n0", "--json"))
			n.run(owner, "webhooks", "resume", "n1")
			s.each(n, owner, "retry", waiting)
			s.delivered()
		}
	})
}
