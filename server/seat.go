package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/host"
	"github.com/tenure/tenure/internal/kv/trust"
)

const (
	// maxLearners lets several members join at once, and keeps one that is stuck from holding up the others.
	maxLearners = 8
	// waitWarning is how long a member waits for its peers before it says so.
	waitWarning = 3 * time.Second
	// listenFirst lets a running cluster find an empty member whose list of peers leaves that cluster out, before it founds another.
	listenFirst = 2500 * time.Millisecond
	lookEvery   = 100 * time.Millisecond
)

var errRemoved = &refusal{lasting: true, reason: "this member has been removed from its cluster: " + rejoinAdvice}

// takeSeat starts etcd, and returns once this member votes and the cluster has a quorum.
func (m *Member) takeSeat(ctx context.Context) error {
	err := m.checkData(ctx)
	switch {
	case err != nil:
	case m.folder.hasData():
		err = m.startEtcd(m.settings())
	default:
		err = m.foundOrJoin(ctx)
	}
	if err != nil {
		return err
	}

	etcd := m.etcd.Load()
	m.onClose(func() error {
		m.handOver()
		etcd.Close()
		return nil
	})
	if err := errors.Join(m.noteSeat(), m.folder.stamp(), m.checkAddress(ctx)); err != nil {
		return err
	}
	m.duties.Go(m.watchForRemoval)
	if m.address != "" {
		m.every(time.Second, m.watchPeers)
		m.every(2*lookEvery, m.tendLearners())
	}
	return m.awaitVote(ctx)
}

// checkData refuses data that is out of date. It deletes that of a learner that has been removed, which no quorum has counted on.
func (m *Member) checkData(ctx context.Context) error {
	me := m.greeting()
	switch {
	case me.Empty:
		return nil
	case me.Refusal != "":
		return errors.New(me.Refusal)
	case me.Alone && m.folder.isCopy():
		m.log.Warn("the data folder is a copy, and may be an old one, so its revision moves on as after a restore")
		if err := m.folder.renewCopy(ctx, m.cfg.EtcdLogger); err != nil {
			return err
		}
		me = m.greeting()
	}

	answers := m.greet(ctx, m.cfg.Peers)
	if refused := judgeData(me, answers); refused != nil {
		return m.refuse(refused)
	}
	isCopy := !me.Alone && m.folder.isCopy()
	switch {
	case isCopy && hasQuorum(me, answers) && !isRemoved(me, answers):
		setAside, err := m.folder.setAside()
		m.log.Warn("the data folder is a copy, and may be an old one, so this member takes its seat anew", zap.String("its_data_is_now_in", setAside))
		return err
	case isCopy:
		return errors.New("the data folder is a copy, and may be an old one: if the other members have the cluster's data, start them first; " +
			`if all are copies, run "tenure cluster recover" on one, and empty the others' folders`)
	case !isRemoved(me, answers):
		return nil
	case me.Learner:
		return m.folder.wipe()
	}
	return m.refuse(errRemoved)
}

func (m *Member) refuse(r *refusal) error {
	if !r.lasting {
		return r
	}
	return errors.Join(r, m.folder.update(func(stored *record) { stored.Refusal = r.reason }))
}

func (m *Member) foundOrJoin(ctx context.Context) error {
	if m.address == "" {
		return m.found()
	}
	began := time.Now()
	for pause := time.Duration(0); backoff.Sleep(ctx, pause); pause = min(pause+lookEvery, time.Second) {
		me := m.greeting()
		peers := m.cfg.Peers
		if s := m.soughtBy.Load(); s != nil && time.Since(s.at) < 2*waitWarning && !slices.Contains(peers, s.address) {
			peers = append(slices.Clone(peers), s.address)
		}
		answers := m.greet(ctx, peers)
		if refused := judgeSecret(me, answers); refused != nil {
			return refused
		}
		next := judgeEmpty(me, m.address, answers)
		if next.found && time.Since(began) > listenFirst {
			return m.found()
		}
		if next.through != nil {
			err := m.join(ctx, *next.through)
			if err == nil {
				return nil
			}
			next.wait = fmt.Sprintf("this member could not join through %s, and tries again: %v", next.through.address, err)
		}
		if time.Since(began) > waitWarning {
			m.warn("seat", next.wait)
		}
	}
	return context.Cause(ctx)
}

func (m *Member) found() error {
	settings := m.settings()
	settings.InitialClusterToken = rand.Text() // so that no earlier cluster of these peers has its id
	if err := m.folder.update(func(r *record) { *r = record{Forming: len(m.cfg.Peers) > 1} }); err != nil {
		return err
	}
	return m.startEtcd(settings)
}

func (m *Member) join(ctx context.Context, through answer) error {
	asking, cancel := context.WithTimeout(ctx, joinPatience+time.Second)
	defer cancel()
	admitted, err := call[admission](asking, m, http.MethodPost, through.address, joinPath+"?peer="+url.QueryEscape(m.address))
	if err != nil {
		return err
	}

	settings := m.settings()
	settings.ClusterState = embed.ClusterStateFlagExisting
	for _, address := range admitted.Addresses {
		if address != m.address {
			settings.InitialCluster += "," + address + "=" + peerURL(address) // each member announces its real name
		}
	}
	err = m.folder.update(func(r *record) { *r = record{Cluster: through.Cluster, RestoredAt: through.RestoredAt, Learner: true} })
	if err == nil {
		err = m.startAs(admitted.Member, settings) // which fails if another peer has joined meanwhile
	}
	if err != nil {
		return errors.Join(err, m.folder.wipe())
	}
	return nil
}

// startAs starts a new member. etcd asks any peer for the member's id, and one that is behind may name an earlier seat of this address.
func (m *Member) startAs(id types.ID, settings *embed.Config) error {
	etcd, err := host.Start(settings)
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	if etcd.MemberID() != id {
		etcd.Close()
		return errors.New("a peer has yet to learn of this member's new seat")
	}
	m.etcd.Store(etcd)
	return nil
}

// settings are those of a member that founds a cluster. One that has data takes its cluster from there.
func (m *Member) settings() *embed.Config {
	settings := host.Settings(m.cfg.Dir, m.etcdQuota(), m.cfg.EtcdLogger)
	settings.Name = strings.NewReplacer(",", "-", "=", "-").Replace(cmp.Or(m.cfg.Name, m.address, m.endpoint)) // etcd's list is split at those
	settings.AdvertiseClientUrls = []url.URL{{Scheme: "https", Host: m.endpoint}}
	if m.address == "" {
		host.Alone(settings)
	} else {
		settings.AdvertisePeerUrls = []url.URL{{Scheme: "https", Host: m.address}}
		settings.PeerTLSInfo = transport.TLSInfo{CertFile: m.files.Certificate, KeyFile: m.files.Key, TrustedCAFile: m.files.Authorities, ServerName: trust.ServerName}
		settings.MaxLearners = maxLearners

		// etcd would refuse a join while any member is away. Neither a new learner nor the removal of an emptied member costs a vote.
		settings.StrictReconfigCheck = false
	}
	settings.InitialCluster = settings.Name + "=" + settings.AdvertisePeerUrls[0].String()
	return settings
}

func (m *Member) startEtcd(settings *embed.Config) error {
	etcd, err := host.Start(settings)
	if err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	m.etcd.Store(etcd)
	return nil
}

// noteSeat brings the record up to date with etcd's list of members.
func (m *Member) noteSeat() error {
	etcd := m.etcd.Load()
	members := etcd.Cluster().Members()
	own := etcd.Cluster().Member(etcd.MemberID())
	voters := slices.DeleteFunc(slices.Clone(members), func(member *membership.Member) bool { return member.IsLearner })
	votes := false
	select {
	case <-etcd.ReadyNotify(): // until then a new member's list is only what it was started with
		votes = own != nil && !own.IsLearner
	default:
	}
	return m.folder.update(func(r *record) {
		r.Cluster = etcd.Cluster().ID().String()
		r.Member = etcd.MemberID().String()
		r.Learner = r.Learner && !votes
		r.Forming = r.Forming && len(voters) < 2 && len(m.cfg.Peers) > 1
		r.Alone = len(members) == 1 && !r.Learner
	})
}

// checkAddress refuses a member that its peers would not find. One that is alone takes its new address.
func (m *Member) checkAddress(ctx context.Context) error {
	etcd := m.etcd.Load()
	own := etcd.Cluster().Member(etcd.MemberID())
	members := len(etcd.Cluster().Members())
	switch {
	case own == nil || own.PeerURLs[0] == peerURL(m.address) || members == 1 && m.address == "":
		return nil
	case m.address == "":
		return fmt.Errorf("this data is that of one of %d members: start it with its address %s, the peers and the secret; or, if the others are lost for good, "+
			`run "tenure cluster recover" on its folder`, members, addressOf(own))
	case members > 1:
		return fmt.Errorf(`the cluster knows this member as %s, and not as %s: go back to that address; or run "tenure cluster remove %[1]s", `+
			"empty this member's data folder, and start it again", addressOf(own), m.address)
	}
	if err := etcd.Ready(ctx); err != nil {
		return err
	}
	own.PeerURLs = []string{peerURL(m.address)}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := etcd.UpdateMember(ctx, *own)
	return err
}

// awaitVote keeps the founder of a cluster waiting for a second voter too, so that no write is acknowledged that only one member has.
func (m *Member) awaitVote(ctx context.Context) error {
	etcd := m.etcd.Load()
	began := time.Now()
	ready := etcd.ReadyNotify()
	for {
		select {
		case <-ready:
			ready = nil
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err := m.noteSeat(); err != nil {
			return err
		}
		seat := m.folder.read()
		switch {
		case ready == nil && !seat.Learner && !seat.Forming:
			return nil
		case time.Since(began) < 3*waitWarning || m.address == "":
		case seat.Forming:
			m.warn("seat", "this member has founded the cluster, and waits for a second one to join: see the others' logs")
		case seat.Learner:
			m.warn("seat", "this member has joined, and is still catching up: if that lasts, see that the others can reach it at "+m.address)
		default:
			m.warn("seat", "this member waits for a quorum: "+noQuorumAdvice)
		}
	}
}

// handOver spares the others an election, if this member leads.
func (m *Member) handOver() {
	etcd := m.etcd.Load()
	if !etcd.Leads() || m.address == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	for _, member := range etcd.Cluster().Members() {
		if member.ID == etcd.MemberID() {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, time.Second)
		peer, _ := call[greeting](asking, m, http.MethodGet, addressOf(member), greetPath) // one that fails is passed over
		cancel()
		if peer.Serving && peer.HasLeader && etcd.MoveLeader(ctx, uint64(etcd.MemberID()), uint64(member.ID)) == nil {
			return
		}
	}
}
