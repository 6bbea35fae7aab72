package election_test

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/election"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/store"
)

// A board shows which node is running the callback of each election.
type board struct {
	t      testing.TB
	mu     sync.Mutex
	nodes  map[string]string
	counts map[string]int
}

func newBoard(t testing.TB) *board {
	return &board{t: t, nodes: map[string]string{}, counts: map[string]int{}}
}

func (b *board) member(st *store.Store, elections int) *election.Group {
	g := Must(election.NewGroup(st, "g", election.GroupConfig{}))(b.t)
	for i := range elections {
		require.NoError(b.t, g.Add(election.New(st, fmt.Sprint("shard-", i)), election.Duty{Lead: func(ctx context.Context, term *election.Term) error {
			b.mu.Lock()
			assert.Empty(b.t, b.nodes[term.Name()], "the last holder had not drained")
			b.nodes[term.Name()] = st.Node()
			b.counts[st.Node()]++
			b.mu.Unlock()
			<-ctx.Done()
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.nodes, term.Name())
			b.counts[st.Node()]--
			return nil
		}}))
	}
	return g
}

// awaitPlacement waits until each election runs on the node that its name prefers.
func (b *board) awaitPlacement(elections int, nodes ...string) map[string]string {
	want, counts := map[string]string{}, map[string]int{}
	for i := range elections {
		name := fmt.Sprint("shard-", i)
		want[name] = election.Preferred("/tenure/elections/"+name+"/", nodes)
		counts[want[name]]++
	}
	Until(b.t, "the group has settled", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.nodes) == elections && b.counts[nodes[0]] == counts[nodes[0]] && maps.Equal(b.nodes, want)
	})
	return want
}

func TestGroupSpreadsEvenlyAndMovesOnlyOneShare(t *testing.T) {
	t.Parallel()
	const n = 400
	etcd, b := Start(t), newBoard(t)
	for _, node := range []string{"a", "b", "c"} {
		Run(t, b.member(etcd.Store(node), n).Run)
	}
	three := b.awaitPlacement(n, "a", "b", "c")
	for _, node := range []string{"a", "b", "c"} {
		require.InDelta(t, n/3, b.counts[node], n/12)
	}

	history := etcd.Record()
	stop := Run(t, b.member(etcd.Store("d"), n).Run)
	moved := 0
	for name, node := range b.awaitPlacement(n, "a", "b", "c", "d") {
		if node != three[name] {
			require.Equal(t, "d", node)
			moved++
		}
	}
	require.InDelta(t, n/4, moved, n/12)
	require.Len(t, history("/elections/"), 2*moved, "one join and one resignation for each that moved")

	require.NoError(t, stop())
	require.Equal(t, three, b.awaitPlacement(n, "a", "b", "c"))
}

func TestGroupDrainsBeforeItResigns(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	g := Must(election.NewGroup(st, "g", election.GroupConfig{}))(t)
	e, began, drained := election.New(st, "e"), make(chan bool), make(chan error)
	require.NoError(t, g.Add(e, election.Duty{Lead: func(ctx context.Context, term *election.Term) error {
		began <- true
		<-ctx.Done()
		assert.ErrorIs(t, context.Cause(ctx), election.ErrDraining)
		_, err := term.Commit(term.Context())
		drained <- err
		return nil
	}}))
	stop := Run(t, g.Run)
	Receive(t, began)
	stopped := Go(stop)
	require.NoError(t, Receive(t, drained))
	require.NoError(t, Receive(t, stopped))
	require.Empty(t, etcd.Leased())

	Run(t, g.Run)
	Receive(t, began)
	g.Remove(e)
	require.NoError(t, Receive(t, drained))
	Until(t, "the key is gone", func() bool { return len(etcd.Keys("/elections/")) == 0 })
}

func TestGroupNamesACallbackThatDoesNotDrain(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	st := etcd.Store("a")
	g := Must(election.NewGroup(st, "g", election.GroupConfig{Grace: 10 * time.Millisecond}))(t)
	began := make(chan bool)
	require.NoError(t, g.Add(election.New(st, "deaf"), election.Duty{Lead: func(context.Context, *election.Term) error {
		began <- true
		<-t.Context().Done()
		return nil
	}}))
	stop := Run(t, g.Run)
	Receive(t, began)
	err := stop()
	require.ErrorIs(t, err, election.ErrStuck)
	require.ErrorContains(t, err, "deaf")
	require.Empty(t, etcd.Leased())
}

func TestGroupPlacesAnElectionWhereItsNeedsAreMet(t *testing.T) {
	t.Parallel()
	etcd := Start(t)
	terms := make(chan *election.Term, 20)
	for node, offers := range map[string][]string{"plain": nil, "keyed": {"key"}} {
		st := etcd.Store(node)
		g := Must(election.NewGroup(st, "g", election.GroupConfig{Offers: offers}))(t)
		for i := range 20 {
			require.NoError(t, g.Add(election.New(st, fmt.Sprint(i)), election.Duty{Lead: hold(terms), Needs: []string{"key"}}))
		}
		Run(t, g.Run)
	}
	for range 20 {
		Receive(t, terms)
	}
	for _, seat := range Must(election.Seats(Context(t), etcd.Store("watcher")))(t) {
		require.Equal(t, "keyed", seat.Leader)
	}
}

func TestGroupFillsASeatThatThePreferredMemberLeavesEmpty(t *testing.T) {
	t.Parallel()
	etcd, b := Start(t), newBoard(t)
	Run(t, b.member(etcd.Store("unaware"), 0).Run)
	Until(t, "it is a member", func() bool { return len(etcd.Keys("/groups/")) == 1 })
	Run(t, b.member(Open(t, etcd.Client(), store.Config{Node: "a", LeaseTTL: 3 * time.Second}), 10).Run)
	b.awaitPlacement(10, "a")
}

func TestGroupMemberRejoinsWhenItsKeyIsDeleted(t *testing.T) {
	t.Parallel()
	etcd, b := Start(t), newBoard(t)
	Run(t, b.member(etcd.Store("a"), 5).Run)
	b.awaitPlacement(5, "a")
	etcd.Delete("/tenure/groups/")
	etcd.Delete("/tenure/elections/")
	Until(t, "all keys are back", func() bool { return len(etcd.Leased()) == 6 })
}

func TestNodeWithManyElectionsStopsInTheMiddleOfARenewal(t *testing.T) {
	t.Parallel()
	const n = 1000
	etcd, b := Start(t), newBoard(t)
	link := Proxy(t, etcd.Endpoint())
	renewing := make(chan struct{})
	st := Open(t, Dial(t, clientv3.Config{Endpoints: []string{link.Addr()}, DialOptions: onStream("LeaseKeepAlive", sync.OnceFunc(func() {
		link.Hold(proxy.Replies)
		close(renewing)
	}))}), store.Config{Node: "a", LeaseTTL: time.Minute})
	stop := Run(t, b.member(st, n).Run)
	b.awaitPlacement(n, "a")

	Receive(t, renewing)
	stopped := Go(stop)
	link.Mend()
	require.NoError(t, Receive(t, stopped))
	require.Empty(t, etcd.Leased())
	Run(t, b.member(etcd.Store("b"), n).Run)
	b.awaitPlacement(n, "b")
}

// Each request takes over half a second, so resigning takes longer than a stop would
// wait for an etcd that did not answer.
func TestStopWaitsForAnEtcdThatIsOnlySlow(t *testing.T) {
	t.Parallel()
	const n = 800
	etcd, b := Start(t), newBoard(t)
	st, link := etcd.Faulty(store.Config{Node: "a", Timeout: Patience})
	stop := Run(t, b.member(st, n).Run)
	b.awaitPlacement(n, "a")
	link.Delay(300 * time.Millisecond)
	require.NoError(t, stop())
	require.Empty(t, etcd.Leased())
}

// onStream calls opened whenever a client opens a stream of the given method.
func onStream(method string, opened func()) []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, name string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		if desc.StreamName == method {
			opened()
		}
		return open(ctx, desc, cc, name, opts...)
	})}
}

// BenchmarkGroup starts three members with 10,000 elections on an etcd that syncs
// to disk. It then stops two, and times the stop of the last, which holds all.
func BenchmarkGroup(b *testing.B) {
	const n = 10_000
	for _, auth := range []bool{false, true} {
		b.Run(fmt.Sprint("auth=", auth), func(b *testing.B) {
			cfg := clientv3.Config{Endpoints: Endpoints(Cluster(b, 1, func(cfg *embed.Config) { cfg.UnsafeNoFsync = false })...)}
			if auth {
				cfg = Restrict(b, cfg, "/tenure/")
			}
			var watches atomic.Int64
			cfg.DialOptions = onStream("Watch", func() { watches.Add(1) })
			var settle, stopThird, stopAll time.Duration
			for b.Loop() {
				board := newBoard(b)
				var groups []*election.Group
				for _, node := range []string{"a", "b", "c"} {
					groups = append(groups, board.member(Open(b, Dial(b, cfg), store.Config{Node: node, LeaseTTL: 10 * time.Second}), n))
				}
				timed := func(f func()) time.Duration { began := time.Now(); f(); return time.Since(began) }
				var stops []func() error
				settle += timed(func() {
					for _, g := range groups {
						stops = append(stops, Run(b, g.Run))
					}
					board.awaitPlacement(n, "a", "b", "c")
				})
				stopThird += timed(func() { require.NoError(b, stops[2]()) })
				require.NoError(b, stops[1]())
				board.awaitPlacement(n, "a")
				stopAll += timed(func() { require.NoError(b, stops[0]()) })
				require.Zero(b, Must(Dial(b, cfg).Get(Context(b), "/tenure/elections/", clientv3.WithPrefix(), clientv3.WithCountOnly()))(b).Count)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(settle.Seconds()/float64(b.N), "settle-s")
			b.ReportMetric(stopThird.Seconds()/float64(b.N), "stop-third-s")
			b.ReportMetric(stopAll.Seconds()/float64(b.N), "stop-all-s")
			b.ReportMetric(float64(watches.Load())/float64(3*b.N), "watch-streams/member")
		})
	}
}

func TestMemberThatStopsLeadsUntilItsSuccessorIsPrepared(t *testing.T) {
	t.Parallel()
	etcd, steps := Start(t), make(chan string, 16)
	member := func(node string) (_ *election.Group, stop func() error) {
		st := etcd.Store(node)
		g, e := Must(election.NewGroup(st, "g", election.GroupConfig{}))(t), election.New(st, "e")
		require.NoError(t, g.Add(e, election.Duty{Prepare: func(ctx context.Context) (election.LeadFunc, func(), error) {
			seat, err := e.Seat(ctx)
			steps <- fmt.Sprintf("%s prepares while %q leads", node, seat.Leader)
			return func(ctx context.Context, _ *election.Term) error {
				steps <- node + " leads"
				<-ctx.Done()
				return nil
			}, func() { steps <- node + " releases" }, err
		}}))
		return g, Run(t, g.Run)
	}
	first, second := "a", "b"
	if election.Preferred("/tenure/elections/e/", []string{first, second}) == second {
		first, second = second, first
	}
	holder, stop := member(first)
	require.Equal(t, []string{first + ` prepares while "" leads`, first + " leads"}, []string{Receive(t, steps), Receive(t, steps)})
	member(second)
	Until(t, "the holder has seen it join", func() bool { return holder.Size() == 2 })

	require.NoError(t, stop())
	require.Equal(t, fmt.Sprintf("%s prepares while %q leads", second, first), Receive(t, steps))
	require.ElementsMatch(t, []string{first + " releases", second + " leads"}, []string{Receive(t, steps), Receive(t, steps)})
}

func TestPreparationThatIgnoresItsContextDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	st, began := Start(t).Store("a"), make(chan bool)
	g := Must(election.NewGroup(st, "g", election.GroupConfig{Grace: time.Millisecond}))(t)
	require.NoError(t, g.Add(election.New(st, "e"), election.Duty{Prepare: func(context.Context) (election.LeadFunc, func(), error) {
		close(began)
		<-t.Context().Done()
		return nil, func() { panic("in release") }, t.Context().Err()
	}}))
	stop := Run(t, g.Run)
	Receive(t, began)
	require.ErrorIs(t, stop(), election.ErrStuck)
}
