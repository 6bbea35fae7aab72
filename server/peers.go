package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.uber.org/zap"
)

// A member's address for peers carries etcd's own traffic, and two calls that work before etcd runs.
const (
	greetPath = "/tenure/greet"
	joinPath  = "/tenure/join"

	greetPatience = 2 * time.Second
	joinPatience  = 4 * time.Second
	maxAnswer     = 1 << 20
)

// A greeting is what a member says of itself.
type greeting struct {
	record
	Peers   []string `json:"peers"`
	Empty   bool     `json:"empty"`
	Serving bool     `json:"serving"`
	// HasLeader says that its cluster has a quorum, and Members is set if it is that leader.
	HasLeader bool     `json:"has_leader"`
	Members   []string `json:"members,omitempty"`
}

// A sighting is a greeting from a running member, which counts this one among its peers.
type sighting struct {
	address string
	at      time.Time
}

// An answer is a peer's greeting, or why there is none.
type answer struct {
	greeting
	address string
	err     error
}

func (m *Member) greeting() greeting {
	g := greeting{record: m.folder.read(), Peers: m.cfg.Peers, Serving: m.serving.Load()}
	etcd := m.etcd.Load()
	g.Empty = etcd == nil && !m.folder.hasData()
	if etcd == nil {
		return g
	}
	g.HasLeader = etcd.Leader() != 0 && m.alive.Err() == nil
	if etcd.Leads() {
		for _, member := range etcd.Cluster().Members() {
			g.Members = append(g.Members, member.ID.String())
		}
	}
	return g
}

// answerPeers listens for them, until Close.
func (m *Member) answerPeers() error {
	listener, err := transport.NewListenerWithOpts(m.cfg.PeerListen, "http", transport.WithTimeout(rafthttp.DefaultConnReadTimeout, rafthttp.DefaultConnWriteTimeout))
	if err != nil {
		return err
	}
	raft := sync.OnceValue(func() http.Handler { return etcdhttp.NewPeerHandler(zap.NewNop(), m.etcd.Load().EtcdServer) })
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+greetPath, func(w http.ResponseWriter, r *http.Request) {
		if from := r.URL.Query().Get("from"); from != "" {
			m.soughtBy.Store(&sighting{address: from, at: time.Now()})
		}
		_ = json.NewEncoder(w).Encode(m.greeting()) // the peer has gone
	})
	mux.HandleFunc("POST "+joinPath, m.answerJoin)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if m.etcd.Load() == nil {
			http.Error(w, "this member has no seat yet", http.StatusServiceUnavailable)
			return
		}
		raft().ServeHTTP(w, r)
	})

	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = web.Serve(tls.NewListener(listener, m.identity.Server())) }) // it ends with Close
	m.peers = &http.Client{Transport: &http.Transport{TLSClientConfig: m.identity.Client()}}
	m.onClose(func() error {
		m.peers.CloseIdleConnections()
		defer serving.Wait()
		return web.Close()
	})
	return nil
}

// call makes one of the two calls.
func call[T any](ctx context.Context, m *Member, method, address, path string) (reply T, _ error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+address+path, nil)
	if err != nil {
		return reply, err
	}
	resp, err := m.peers.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return reply, failed.Err
	}
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %d: %.200s", resp.StatusCode, bytes.TrimSpace(body))
	}
	if err != nil {
		return reply, err
	}
	return reply, json.Unmarshal(body, &reply)
}

// greet asks all of some peers at once, but for the member itself.
func (m *Member) greet(ctx context.Context, addresses []string) []answer {
	ctx, cancel := context.WithTimeout(ctx, greetPatience)
	defer cancel()
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == m.address })
	path := greetPath
	if m.etcd.Load() != nil {
		path += "?from=" + url.QueryEscape(m.address)
	}
	answers := make([]answer, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			g, err := call[greeting](ctx, m, http.MethodGet, address, path)
			answers[i] = answer{greeting: g, address: address, err: err}
		})
	}
	asking.Wait()
	return answers
}

// An admission is the answer to a request for a seat.
type admission struct {
	Member    types.ID `json:"member"`
	Addresses []string `json:"addresses"` // of all members
}

// answerJoin gives a peer whose folder is empty a seat as a learner.
func (m *Member) answerJoin(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), joinPatience)
	defer cancel()
	admitted, err := m.seat(ctx, r.URL.Query().Get("peer"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(admitted) // the peer has gone, and asks again
}

// seat first removes the seat that the address had. Its holder has forgotten its votes, and so must never use it again.
func (m *Member) seat(ctx context.Context, address string) (admitted admission, _ error) {
	etcd := m.etcd.Load()
	urls, err := types.NewURLs([]string{peerURL(address)})
	if err != nil || etcd == nil || address == m.address {
		return admitted, cmp.Or(err, errors.New("this member cannot seat that peer"))
	}
	m.joining.Lock()
	defer m.joining.Unlock()
	for _, old := range etcd.Cluster().Members() {
		if addressOf(old) != address {
			continue
		}
		if _, err := etcd.RemoveMember(ctx, uint64(old.ID)); err != nil {
			return admitted, err
		}
		if !old.IsLearner {
			m.log.Info("a member has lost its data, and takes its seat anew", zap.String("peer", address))
		}
	}
	learner := membership.NewMemberAsLearner("", urls, rand.Text(), new(time.Now()))
	members, err := etcd.AddMember(ctx, *learner)
	admitted.Member = learner.ID
	for _, member := range members {
		admitted.Addresses = append(admitted.Addresses, addressOf(member))
	}
	return admitted, errors.Join(err, m.noteSeat())
}

func peerURL(address string) string { return "https://" + address }

func addressOf(member *membership.Member) string {
	_, address, _ := strings.Cut(member.PeerURLs[0], "://")
	return address
}
