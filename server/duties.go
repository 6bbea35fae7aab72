package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv/trust"
)

// learnerPatience is how long a learner has to catch up before it loses its seat. It can join again.
const learnerPatience = 10 * time.Minute

// health is what a member last found of the voters.
type health struct{ voters, healthy int }

// watchForRemoval ends the member if etcd stops by itself, as it does once it has been removed.
func (m *Member) watchForRemoval() {
	select {
	case <-m.alive.Done():
	case <-m.etcd.Load().StopNotify():
		m.fail(&refusal{reason: errRemoved.reason}) // its next start asks the peers, and records that
	}
}

// watchPeers looks for a cluster that has replaced this one, and counts the members that are well.
func (m *Member) watchPeers() {
	etcd := m.etcd.Load()
	if err := m.noteSeat(); err != nil {
		m.warn("record", "this member's record was not saved: "+err.Error())
	}
	addresses := slices.Clone(m.cfg.Peers)
	var voters []string
	for _, member := range etcd.Cluster().Members() {
		if !member.IsLearner {
			voters = append(voters, addressOf(member))
		}
	}
	unlisted := slices.DeleteFunc(slices.Clone(voters), func(voter string) bool { return slices.Contains(addresses, voter) })
	answers := m.greet(m.alive, append(addresses, unlisted...))
	me := m.greeting()
	if m.alive.Err() != nil {
		return
	}
	if refused := judgeData(me, answers); refused != nil {
		m.fail(m.refuse(refused))
		return
	}

	now := health{voters: len(voters)}
	if me.HasLeader && slices.Contains(voters, m.address) {
		now.healthy++
	}
	for _, peer := range answers {
		isVoter := slices.Contains(voters, peer.address)
		if isVoter && peer.HasLeader && peer.Cluster == me.Cluster {
			now.healthy++
		}
		if me.Serving || peer.err == nil || trust.IsMismatch(peer.err) {
			m.warn(peer.address, complaint(me, peer, isVoter, slices.Contains(unlisted, peer.address)))
		}
	}
	m.health.Store(&now)
	if me.Serving && now.healthy <= now.voters/2 && !slices.ContainsFunc(answers, func(peer answer) bool { return peer.Serving }) {
		m.warn("quorum", "the cluster has lost its quorum: "+noQuorumAdvice)
	} else {
		m.warn("quorum", "")
	}
}

// complaint is what is wrong with a peer, if anything.
func complaint(me greeting, peer answer, isVoter, isUnlisted bool) string {
	switch {
	case trust.IsMismatch(peer.err):
		return otherSecret(peer.address)
	case peer.err != nil && isVoter:
		return fmt.Sprintf(`the member %s does not answer: start it again, or retire it with "tenure cluster remove %[1]s"`, peer.address)
	case peer.Cluster != "" && peer.Cluster != me.Cluster:
		return fmt.Sprintf("%s belongs to another cluster: correct the list of peers, or empty its data folder", peer.address)
	case isUnlisted:
		return fmt.Sprintf("the member %s is missing from this member's list of peers: add it before the next start", peer.address)
	}
	return ""
}

// tendLearners returns the leader's duty to promote those that have caught up, and to remove those that never do.
func (m *Member) tendLearners() func() {
	seen := map[types.ID]time.Time{}
	return func() {
		etcd := m.etcd.Load()
		if !etcd.Leads() {
			clear(seen)
			return
		}
		ctx, cancel := context.WithTimeout(m.alive, joinPatience)
		defer cancel()
		for _, member := range etcd.Cluster().Members() {
			if !member.IsLearner {
				delete(seen, member.ID)
				continue
			}
			seen[member.ID] = cmp.Or(seen[member.ID], time.Now())
			peer := zap.String("peer", addressOf(member))
			if member.Name != "" { // so it runs, and has reached the leader
				if _, err := etcd.PromoteMember(ctx, uint64(member.ID)); err == nil {
					m.log.Info("a member has caught up, and votes", peer)
					continue
				}
			}
			if time.Since(seen[member.ID]) > learnerPatience {
				_, err := etcd.RemoveMember(ctx, uint64(member.ID))
				m.log.Warn("a new member has not caught up, and loses its seat: see that it can be reached, and start it again", peer, zap.Error(err))
			}
		}
	}
}

func (m *Member) reportMetrics() error {
	meter := cmp.Or(m.cfg.MeterProvider, otel.GetMeterProvider()).Meter("github.com/tenure/tenure/server")
	members, badMembers := meter.Int64ObservableGauge("tenure.cluster.members", metric.WithDescription("Voting members, by `state`: healthy or away."))
	spare, badSpare := meter.Int64ObservableGauge("tenure.cluster.spare", metric.WithDescription("How many more members can be lost."))
	age, badAge := meter.Float64ObservableGauge("tenure.backup.age", metric.WithUnit("s"), metric.WithDescription("The age of the last backup in this member's folder."))
	if err := errors.Join(badMembers, badSpare, badAge); err != nil {
		return err
	}
	if m.address == "" {
		m.health.Store(&health{voters: 1, healthy: 1})
	}
	began := time.Now()
	registration, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if h := m.health.Load(); h != nil {
			o.ObserveInt64(members, int64(h.healthy), metric.WithAttributes(attribute.String("state", "healthy")))
			o.ObserveInt64(members, int64(h.voters-h.healthy), metric.WithAttributes(attribute.String("state", "away")))
			o.ObserveInt64(spare, int64(max(h.healthy-h.voters/2-1, 0)))
		}
		if m.cfg.Backups.Dir != "" {
			o.ObserveFloat64(age, time.Since(cmp.Or(m.cfg.Backups.last(), began)).Seconds())
		}
		return nil
	}, members, spare, age)
	if err == nil {
		m.onClose(registration.Unregister)
	}
	return err
}
