package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/kv/trust"
	"github.com/tenure/tenure/store"
)

// BuildTenure makes the command in dir, and returns its path.
func BuildTenure(ctx context.Context, dir string) (string, error) {
	checkout, err := Checkout(ctx)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, "tenure")
	_, err = Go(ctx, checkout, "build", "-o", binary, "./cmd/tenure")
	return binary, err
}

// Serve is [Start] for members that are "tenure serve".
func Serve(ctx context.Context, binary, dir string, n int, flags ...string) (c *Cluster, err error) {
	c = &Cluster{SecretFile: filepath.Join(dir, "secret")}
	if err := os.WriteFile(c.SecretFile, trust.NewSecret(), 0o600); err != nil {
		return nil, err
	}
	c.TLS, err = store.ClusterTLS(c.SecretFile)
	if err != nil {
		return nil, err
	}
	addresses := FreeAddresses(ctx, 2*n)
	for i, endpoint := range addresses[:n] {
		m := c.newMember(binary, fmt.Sprint("m", i), endpoint, addresses[n+i], addresses[n:], flags...)
		c.Members = append(c.Members, m)
		err = errors.Join(err, m.Start())
	}
	if err == nil {
		c.Client, err = store.Dial(clientv3.Config{Endpoints: addresses[:n], TLS: c.TLS})
	}
	if err == nil {
		err = c.AwaitVoters(ctx, c.Members...)
	}
	if err != nil {
		c.Close()
	}
	return c, err
}

func (c *Cluster) newMember(binary, name, endpoint, peer string, peers []string, flags ...string) *Member {
	dir := filepath.Join(filepath.Dir(c.SecretFile), name)
	return &Member{Name: name, Endpoint: endpoint, binary: binary, log: dir + ".log", dir: dir, peer: peer, args: append([]string{
		"serve", "--name", name, "--data-dir", dir, "--listen", "127.0.0.1:0", "--cluster-secret-file", c.SecretFile,
		"--etcd-listen", endpoint, "--peer-listen", peer, "--peers", strings.Join(peers, ","),
	}, flags...)}
}

// Guest returns a further member, which has not been started and is not among [Cluster.Members].
func (c *Cluster) Guest(ctx context.Context, name string) *Member {
	addresses := FreeAddresses(ctx, 2)
	peers := []string{addresses[1]}
	for _, m := range c.Members {
		peers = append(peers, m.peer)
	}
	return c.newMember(c.Members[0].binary, name, addresses[0], addresses[1], peers)
}

// AwaitVoters waits until each of some members votes, and has a leader.
func (c *Cluster) AwaitVoters(ctx context.Context, members ...*Member) error {
	for _, m := range members {
		_, err := Insist(ctx, func(ctx context.Context) (*clientv3.StatusResponse, error) {
			status, err := c.Client.Status(ctx, m.Endpoint)
			if err == nil && (status.IsLearner || status.Leader == 0) {
				err = errors.New("it has no vote or no leader")
			}
			return status, err
		})
		if err != nil {
			return fmt.Errorf("member %s: %w", m.Name, err)
		}
	}
	return nil
}

// Tenure runs a command on the cluster.
func (c *Cluster) Tenure(ctx context.Context, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, c.Members[0].binary, args...)
	cmd.Env = []string{"TENURE_JSON=true", "TENURE_CLUSTER_SECRET_FILE=" + c.SecretFile, "TENURE_ENDPOINTS=" + strings.Join(c.Client.Endpoints(), ",")}
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("tenure %v: %w\n%s", args, err, output)
	}
	return output, err
}

// Dir is the data folder of a "tenure serve".
func (m *Member) Dir() string { return m.dir }

// Wipe kills it, and deletes that folder.
func (m *Member) Wipe() error {
	m.Kill()
	return os.RemoveAll(m.dir)
}

// Signal signals a running member.
func (m *Member) Signal(signal os.Signal) error { return m.cmd.Process.Signal(signal) }
