// Package testkit is what the library's tests share: a real etcd, nodes that
// reach it through a proxy, and ways to wait for something to happen.
package testkit

import (
	"context"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

// Patience bounds every wait. Only a test that fails ever spends it.
const Patience = 60 * time.Second

// Main runs a package's tests, and fails them if a goroutine is left.
func Main(m *testing.M) { goleak.VerifyTestMain(m) }

// Etcd is a server for one test, with a client that no fault touches.
type Etcd struct {
	*embedded.Etcd
	t testing.TB
}

// Start starts a throwaway etcd that stops with the test.
func Start(t testing.TB) *Etcd { return StartWith(t, embedded.Config{}) }

// StartWith is [Start] with a configuration.
func StartWith(t testing.TB, cfg embedded.Config) *Etcd {
	t.Helper()
	etcd, err := embedded.Start(Context(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, etcd.Close()) })
	return &Etcd{Etcd: etcd, t: t}
}

// Store opens a store for the named node. Its leases outlast any wait, so a test
// cannot pass by one expiring.
func (e *Etcd) Store(node string) *store.Store {
	return Open(e.t, e.Client(), store.Config{Node: node})
}

// Faulty opens a store that reaches etcd through the returned proxy.
func (e *Etcd) Faulty(cfg store.Config) (*store.Store, *proxy.Proxy) {
	p := Proxy(e.t, e.Endpoint())
	st := Open(e.t, Dial(e.t, clientv3.Config{Endpoints: []string{p.Addr()}}), cfg)
	e.t.Cleanup(p.Mend)
	return st, p
}

// Open opens a store that closes with the test.
func Open(t testing.TB, client *clientv3.Client, cfg store.Config) *store.Store {
	t.Helper()
	if cfg.LeaseTTL == 0 {
		cfg.LeaseTTL = 2 * Patience
	}
	st, err := store.Open(Context(t), client, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = st.Close() })
	return st
}

// Dial returns a client that closes with the test.
func Dial(t testing.TB, cfg clientv3.Config) *clientv3.Client {
	t.Helper()
	client, err := store.Dial(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Proxy starts a proxy that stops with the test.
func Proxy(t testing.TB, target string) *proxy.Proxy {
	t.Helper()
	p, err := proxy.Start(target)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// Context ends with the test, or after twice [Patience].
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	t.Cleanup(cancel)
	return ctx
}

// Run calls run in the background. stop cancels it and returns its error. If the
// test has not called stop by its end, that error must be nil.
func Run(t testing.TB, run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := Go(func() error { return run(ctx) })
	var once sync.Once
	var err error
	halt := func() {
		cancel()
		err = Receive(t, done)
	}
	t.Cleanup(func() {
		once.Do(func() {
			halt()
			require.NoError(t, err)
		})
	})
	return func() error {
		once.Do(halt)
		return err
	}
}

// Go calls f in the background, and delivers its result.
func Go[T any](f func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return done
}

// Receive waits for a value, or for the channel to close.
func Receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	timer := time.NewTimer(Patience)
	defer timer.Stop()
	select {
	case value := <-from:
		return value
	case <-timer.C:
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

// Until waits for a condition that announces itself on no channel. The longer a look
// takes, the more seldom it looks, so that it does not starve what it waits for.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for looked := time.Now(); !holds(); looked = time.Now() {
		require.True(t, looked.Before(deadline), "gave up waiting until %s", what)
		time.Sleep(min(3*time.Millisecond+2*time.Since(looked), time.Second))
	}
}

// Must returns a function that checks an error and passes the value on.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// Build compiles programs into dir. It does so without cgo, so that a run with the race
// detector does not compile everything a third time.
func Build(t testing.TB, dir string, packages ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"build", "-o", dir}, packages...)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
}
