package egress

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// unable marks an error as one of this process, not of the receiver.
type unable struct{ error }

func (u unable) Unwrap() error { return u.error }

// Unable reports whether a call was not made because of this client's own settings or proxy,
// so that one with another [Client.Reach] might make it.
func Unable(err error) bool {
	_, is := errors.AsType[unable](err)
	return is
}

// Reach names the client's network settings, and gives nothing of them away.
func (c *Client) Reach() string { return c.reach }

func reachOf(cfg Config) string {
	var settings []string
	for _, allowed := range cfg.Allow {
		settings = append(settings, allowed.String())
	}
	slices.Sort(settings)
	if cfg.Proxy != nil {
		settings = append(settings, cfg.Proxy.Host)
	}
	sum := sha256.Sum256([]byte(strings.Join(settings, " ")))
	return "reach:" + hex.EncodeToString(sum[:6])
}

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 30 * time.Second, Resolver: c.resolver}
	if c.proxied {
		// Only the proxy is ever dialled, and the operator chose it.
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, unable{error: err}
		}
		return conn, nil
	}
	var dialled atomic.Bool
	dialer.Control = func(network, address string, raw syscall.RawConn) error {
		err := c.guard.control(network, address, raw)
		if err == nil {
			dialled.Store(true)
		}
		return err
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if Refused(err) && dialled.Load() {
		// The dialer reports only the first of a name's addresses.
		return nil, errors.New("none of the host's allowed addresses accepted a connection")
	}
	return conn, err
}
