// Package proxy is a TCP proxy on loopback that fails on command.
package proxy

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// A Direction is one half of a connection.
type Direction int

// The directions.
const (
	Requests Direction = iota
	Replies
)

// A Proxy forwards connections to one address.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	target  string
	cut     bool
	frozen  [2]bool
	delay   time.Duration
	pairs   map[*pair]struct{}
	caught  chan struct{}
}

// A pair is a client's connection and the one made for it.
type pair struct {
	client, server net.Conn
	held           [2]bool
	holdFrom       []byte // requests are held from the first that contains this
}

// Start listens on a free loopback port.
func Start(target string) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, pairs: map[*pair]struct{}{}, caught: make(chan struct{}, 1)}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Addr is the address to dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Retarget sends new connections elsewhere.
func (p *Proxy) Retarget(target string) { p.change(func() { p.target = target }, nil) }

// Cut closes every connection, and new ones as they come, until [Proxy.Mend].
func (p *Proxy) Cut() { p.change(func() { p.cut = true }, (*pair).close) }

// Freeze keeps connections open, new ones too, and passes nothing on until
// [Proxy.Mend].
func (p *Proxy) Freeze() { p.change(func() { p.frozen = [2]bool{true, true} }, nil) }

// Block is [Proxy.Freeze] for one direction.
func (p *Proxy) Block(d Direction) { p.change(func() { p.frozen[d] = true }, nil) }

// Delay holds up all that passes, until [Proxy.Mend].
func (p *Proxy) Delay(d time.Duration) { p.change(func() { p.delay = d }, nil) }

// Hold delays one direction of the connections that are open now until
// [Proxy.Mend]. The returned channel is ready once something is being held.
func (p *Proxy) Hold(d Direction) <-chan struct{} {
	caught := make(chan struct{}, 1)
	p.change(func() { p.caught = caught }, func(c *pair) { c.held[d] = true })
	return caught
}

// HoldRequestWith is [Proxy.Hold] for requests, from the first that contains the text. Earlier
// bytes pass, since even an idle gRPC connection sends pings and acknowledgements.
func (p *Proxy) HoldRequestWith(text string) <-chan struct{} {
	caught := make(chan struct{}, 1)
	p.change(func() { p.caught = caught }, func(c *pair) { c.holdFrom = []byte(text) })
	return caught
}

// Release ends the hold on one direction.
func (p *Proxy) Release(d Direction) { p.change(nil, func(c *pair) { c.held[d] = false }) }

// Hangup closes the clients' side of the connections. Requests that are being
// held still reach the server on [Proxy.Mend], long after their sender gave up.
func (p *Proxy) Hangup() { p.change(nil, func(c *pair) { _ = c.client.Close() }) }

// Mend ends every fault.
func (p *Proxy) Mend() {
	p.change(func() {
		p.cut = false
		p.frozen = [2]bool{}
		p.delay = 0
	}, func(c *pair) { c.held = [2]bool{} })
}

// Close stops the proxy and waits for it.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.change(func() { p.cut = true }, (*pair).close)
	p.running.Wait()
}

func (p *Proxy) change(proxy func(), each func(*pair)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if proxy != nil {
		proxy()
	}
	if each != nil {
		for c := range p.pairs {
			each(c)
		}
	}
	p.changed.Broadcast()
}

func (c *pair) close() {
	_, _ = c.client.Close(), c.server.Close()
	c.held = [2]bool{}
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	target := p.target
	cut := p.cut
	p.mu.Unlock()
	if cut {
		_ = client.Close()
		return
	}
	server, err := (&net.Dialer{Timeout: time.Second}).DialContext(context.Background(), "tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	c := &pair{client: client, server: server}
	p.change(func() {
		p.pairs[c] = struct{}{}
		if p.cut {
			c.close()
		}
	}, nil)

	var requests sync.WaitGroup
	requests.Go(func() {
		p.pipe(c, Requests, client, server)
		// Closing at once would cancel the requests that were just delivered.
		_ = server.SetReadDeadline(time.Now().Add(200 * time.Millisecond))
	})
	p.pipe(c, Replies, server, client)
	_, _ = io.Copy(io.Discard, server)
	p.change(func() {
		delete(p.pairs, c)
		c.close()
	}, nil)
	requests.Wait()
}

// pipe copies until either side fails. While its direction is held, it gathers
// what arrives in the kernel's buffers, and at most one read of its own.
func (p *Proxy) pipe(c *pair, d Direction, from, to net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		p.mu.Lock()
		if d == Requests && c.holdFrom != nil && bytes.Contains(buffer[:n], c.holdFrom) {
			c.held[d] = true
			c.holdFrom = nil
		}
		for (p.frozen[d] && !p.cut) || c.held[d] {
			select {
			case p.caught <- struct{}{}:
			default:
			}
			p.changed.Wait()
		}
		delay := p.delay
		p.mu.Unlock()
		time.Sleep(delay)
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// Open is how many connections the proxy is carrying.
func (p *Proxy) Open() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.pairs)
}
