// Package cluster runs etcd as separate processes on loopback, with fsync on.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/store"
)

// A Cluster is some members, and a client of them all.
type Cluster struct {
	Members []*Member
	Client  *clientv3.Client

	// These are set if the members are "tenure serve".
	SecretFile string
	TLS        *tls.Config
}

// A Member keeps its addresses and its data when it is killed.
type Member struct {
	Name, Endpoint string

	binary, log string
	dir, peer   string
	args        []string
	cmd         *exec.Cmd
}

// Start starts n members with their data and logs in dir, and waits for a quorum.
func Start(ctx context.Context, binary, dir string, n int, flags ...string) (c *Cluster, err error) {
	c = &Cluster{}
	addresses := FreeAddresses(ctx, 2*n)
	var peers []string
	for i, address := range addresses[n:] {
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, address))
	}
	for i, endpoint := range addresses[:n] {
		name := fmt.Sprint("m", i)
		peer := "http://" + addresses[n+i]
		m := &Member{Name: name, Endpoint: endpoint, binary: binary, log: filepath.Join(dir, name+".log"), args: append([]string{
			"--name", name, "--data-dir", filepath.Join(dir, name), "--log-level", "error",
			"--listen-client-urls", "http://" + endpoint, "--advertise-client-urls", "http://" + endpoint,
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--initial-cluster", strings.Join(peers, ","), "--initial-cluster-token", dir,
		}, flags...)}
		c.Members = append(c.Members, m)
		err = errors.Join(err, m.Start())
	}
	if err == nil {
		c.Client, err = store.Dial(clientv3.Config{Endpoints: addresses[:n]})
	}
	if err == nil {
		_, err = c.Revision(ctx)
	}
	if err != nil {
		c.Close()
	}
	return c, err
}

// FreeAddresses returns n on loopback. It keeps below the ports that the kernel hands out, so that none is taken
// while its member is down.
func FreeAddresses(ctx context.Context, n int) (addresses []string) {
	for len(addresses) < n && ctx.Err() == nil {
		if l, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", 12000+rand.IntN(20000))); err == nil {
			addresses = append(addresses, l.Addr().String())
			defer l.Close()
		}
	}
	return addresses[:n:n]
}

// Start starts a member that is not running.
func (m *Member) Start() error {
	log, err := os.OpenFile(m.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	m.cmd = exec.CommandContext(context.Background(), m.binary, m.args...)
	m.cmd.Stderr = log
	return m.cmd.Start()
}

// PID is the id of a running member's process.
func (m *Member) PID() int { return m.cmd.Process.Pid }

// Kill sends SIGKILL, and waits.
func (m *Member) Kill() {
	if m.cmd != nil && m.cmd.Process != nil {
		_ = m.cmd.Process.Kill() // it may have died by itself
		_ = m.cmd.Wait()
	}
	m.cmd = nil
}

// Insist repeats a call to etcd, for up to two minutes.
func Insist[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var pace backoff.Loop
	for {
		once, cancel := context.WithTimeout(ctx, 5*time.Second)
		value, err := call(once)
		cancel()
		if err == nil || !pace.Wait(ctx) {
			return value, err
		}
	}
}

// Revision waits until the cluster answers.
func (c *Cluster) Revision(ctx context.Context) (int64, error) {
	reply, err := Insist(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) { return c.Client.Get(ctx, "-") })
	if err != nil {
		return 0, fmt.Errorf("etcd does not answer: %w", err)
	}
	return reply.Header.GetRevision(), nil
}

// Leader waits until there is one.
func (c *Cluster) Leader(ctx context.Context) (*Member, error) {
	return Insist(ctx, func(ctx context.Context) (*Member, error) {
		for _, m := range c.Members {
			if status, err := c.Client.Status(ctx, m.Endpoint); err == nil && status.Leader == status.Header.GetMemberId() {
				return m, nil
			}
		}
		return nil, errors.New("etcd has no leader")
	})
}

// Close kills the members, and leaves their data.
func (c *Cluster) Close() {
	if c.Client != nil {
		c.Client.Close()
	}
	for _, m := range c.Members {
		m.Kill()
	}
}
