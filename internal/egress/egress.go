// Package egress makes HTTP calls to URLs that strangers chose.
package egress

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Config is the part of webhook.Config that concerns the network.
type Config struct {
	Allow    []netip.Prefix
	TLS      *tls.Config
	Proxy    *url.URL
	Resolver *net.Resolver
}

// A Client follows no redirect, ignores the proxy variables, and reuses
// connections.
type Client struct {
	guard     guard
	proxied   bool
	reach     string
	resolver  *net.Resolver
	transport *http.Transport
}

// New returns a client.
func New(cfg Config) (*Client, error) {
	if slices.ContainsFunc(cfg.Allow, func(net netip.Prefix) bool { return !net.IsValid() }) {
		return nil, errors.New("AllowNets holds an invalid prefix")
	}
	c := &Client{guard: newGuard(cfg.Allow), proxied: cfg.Proxy != nil, reach: reachOf(cfg), resolver: cfg.Resolver}
	c.transport = &http.Transport{
		DialContext:            c.dial,
		TLSClientConfig:        cfg.TLS.Clone(),
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    1024,
		IdleConnTimeout:        time.Minute,
	}
	if c.proxied {
		if !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, cfg.Proxy.Scheme) || cfg.Proxy.Hostname() == "" {
			return nil, errors.New("the Proxy must be an http, https or socks5 URL with a host")
		}
		c.transport.Proxy = http.ProxyURL(new(*cfg.Proxy))
	}
	return c, nil
}

// A Reply is the start of an answer.
type Reply struct {
	Code   int
	Header http.Header
	Body   []byte
}

// The status decides a call. The body is read only for an excerpt, and so that
// the connection can be reused; neither is worth much time or memory.
const (
	keptBytes    = 4 << 10
	drainedBytes = 64 << 10
	bodyTimeout  = 250 * time.Millisecond
)

// Foresee returns the guard's refusal of a URL whose host is an address, or is "localhost".
func (c *Client) Foresee(target *url.URL) error {
	host := strings.ToLower(target.Hostname())
	if host == "localhost" && !c.proxied && c.guard.check(netip.IPv6Loopback()) != nil {
		host = "127.0.0.1" // it is refused only if both its addresses are
	}
	if addr, notAddr := netip.ParseAddr(host); notAddr == nil {
		return c.guard.check(addr)
	}
	return nil
}

// RoundTrip implements [http.RoundTripper].
func (c *Client) RoundTrip(req *http.Request) (*http.Response, error) {
	// A proxy resolves names itself, so only an address can be checked here.
	if c.proxied {
		if err := c.Foresee(req.URL); err != nil {
			return nil, err
		}
	}
	return c.transport.RoundTrip(req)
}

// Standard returns the client for a library that calls seldom, and bounds its own reading. It keeps no connection open.
func (c *Client) Standard() *http.Client {
	return &http.Client{Transport: closing{c: c}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

type closing struct{ c *Client }

func (t closing) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Close = true
	resp, err := t.c.RoundTrip(req)
	if err == nil && resp.StatusCode < http.StatusOK { // after a 101 the body is the connection itself, which no context ends
		return nil, errors.Join(fmt.Errorf("status %d", resp.StatusCode), resp.Body.Close())
	}
	return resp, err
}

// Do makes one call. Its error does not quote the URL.
func (c *Client) Do(req *http.Request, timeout time.Duration) (Reply, error) {
	ctx, cancel := context.WithTimeout(req.Context(), timeout)
	defer cancel()
	resp, err := c.RoundTrip(req.WithContext(ctx))
	if err != nil {
		if ctx.Err() != nil && req.Context().Err() == nil {
			err = fmt.Errorf("no answer within %v", timeout)
		}
		return Reply{}, err
	}
	defer resp.Body.Close()
	reply := Reply{Code: resp.StatusCode, Header: resp.Header}
	// After a 101 the body is the connection itself, which no context ends.
	if resp.ContentLength != 0 && resp.StatusCode >= http.StatusOK {
		defer time.AfterFunc(bodyTimeout, cancel).Stop()
		reply.Body, _ = io.ReadAll(io.LimitReader(decoded(resp), keptBytes))
		_, _ = io.CopyN(io.Discard, resp.Body, drainedBytes)
	}
	return reply, nil
}

func decoded(resp *http.Response) io.Reader {
	if !strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		return resp.Body
	}
	text, err := gzip.NewReader(io.LimitReader(resp.Body, drainedBytes))
	if err != nil {
		return http.NoBody
	}
	return text
}

// CloseIdle closes the connections that no call is using.
func (c *Client) CloseIdle() { c.transport.CloseIdleConnections() }
