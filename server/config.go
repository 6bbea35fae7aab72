package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/check"
)

const (
	defaultDir    = "tenure-data"
	defaultListen = "127.0.0.1:2379"
	defaultQuota  = 2 << 30

	// leastQuota leaves room for the largest writes, and for the time that it takes to free space.
	leastQuota = 32 << 20
)

// Config configures a [Member]. The zero value gives a cluster of one, which only this user of this machine can get into.
type Config struct {
	// Dir is the data folder. The default is "tenure-data".
	Dir string

	// Listen is the address for etcd's clients. The default is 127.0.0.1:2379.
	Listen string

	// PeerListen is the address for the other members, such as "a:2380". It must be among Peers.
	PeerListen string

	// Peers is the PeerListen of every member, and is the same on each.
	Peers []string

	// Advertise is the host by which the others reach this member, if it listens on another, such as 0.0.0.0.
	Advertise string

	// SecretFile has the cluster's secret: 32 random bytes in base64 or hex. With several lines, the first signs and any is trusted.
	// A member without Peers can do without, and then keeps one of its own in the file "secret" in Dir.
	SecretFile string

	// Name is the member's name in lists. The default is its address among Peers.
	Name string

	// QuotaBytes is the size within which [Member.Run] keeps the database. The default is 2 GiB, and the least 32 MiB.
	QuotaBytes int64

	// Backups has whichever member leads make backups.
	Backups Backups

	// Logger receives what the member waits for, and why. The default writes warnings to [slog.Default].
	Logger *zap.Logger

	// EtcdLogger receives etcd's own log. The default shows only what etcd dies of, as of a full disk: it then exits the process, or panics.
	EtcdLogger *zap.Logger

	// MeterProvider receives the cluster's metrics. The default is the global one.
	MeterProvider metric.MeterProvider
}

// Backups says where and when to make them.
type Backups struct {
	// Dir is their folder. Without one, none is made. Give all members the same folder, or collect from each.
	Dir string
	// Every is the time between two. The default is an hour.
	Every time.Duration
	// Keep is how many stay in the folder. The default is 24.
	Keep int
}

// complete checks a config, and fills in its defaults.
func (c Config) complete() (Config, error) {
	c.Dir = cmp.Or(c.Dir, defaultDir)
	c.Listen = cmp.Or(c.Listen, defaultListen)
	c.QuotaBytes = cmp.Or(c.QuotaBytes, defaultQuota)
	c.Backups.Every = cmp.Or(c.Backups.Every, time.Hour)
	c.Backups.Keep = cmp.Or(c.Backups.Keep, 24)
	c.Peers = slices.Clone(c.Peers)
	for i, peer := range c.Peers {
		c.Peers[i] = strings.ToLower(strings.TrimSpace(peer))
	}
	slices.Sort(c.Peers)

	_, _, badListen := net.SplitHostPort(c.Listen)
	err := errors.Join(
		badListen,
		c.checkPeers(),
		check.OptionalName("Name", c.Name),
		check.AtLeast("QuotaBytes", c.QuotaBytes, leastQuota),
		check.AtLeast("Backups.Every", c.Backups.Every, time.Second),
		check.AtLeast("Backups.Keep", c.Backups.Keep, 1))
	return c, check.Invalid(err)
}

func (c Config) checkPeers() error {
	for i, peer := range c.Peers {
		_, port, err := net.SplitHostPort(peer)
		if number, _ := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || isAnyHost(peer) || strings.Contains(peer, "/") {
			return fmt.Errorf("the peer %.100q must be a host and a port, such as a:2380", peer)
		}
		if slices.Contains(c.Peers[:i], peer) {
			return fmt.Errorf("the peer %q is listed twice", peer)
		}
	}
	switch {
	case len(c.Peers) == 0 && c.PeerListen == "":
		return nil
	case len(c.Peers) == 0 || c.PeerListen == "":
		return errors.New("a member of a cluster needs both its own address for peers, and the list of all peers")
	case c.SecretFile == "":
		return errors.New(`a cluster needs a secret file, the same on each member: make one with "openssl rand -base64 32"`)
	case !slices.Contains(c.Peers, c.advertised(c.PeerListen)):
		return fmt.Errorf("this member's own address, %q, is not among the peers %q: list it just so, or advertise the host by which the others reach it", c.advertised(c.PeerListen), c.Peers)
	}
	return nil
}

func isAnyHost(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// advertised is how others reach one of the member's listening addresses.
func (c Config) advertised(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	if isAnyHost(listen) && !isAnyHost(c.PeerListen) {
		host, _, _ = net.SplitHostPort(c.PeerListen)
	}
	return strings.ToLower(net.JoinHostPort(cmp.Or(c.Advertise, host), port))
}
