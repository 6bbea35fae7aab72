//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/testkit/proxy"
)

// A fault breaks something, and has mended it when it returns.
type fault struct {
	name   string
	inject func(*injector) error
	aimed  bool // it counts only if its moment comes
}

// An injector deals one fault after another.
type injector struct {
	*run
	ctx    context.Context
	random *rand.Rand
	node   *node // for a fault of one node
}

var nodeFaults = []fault{
	{
		name: "kill",
		inject: func(i *injector) error {
			i.node.kill()
			i.wait(0, 3)
			return i.node.start()
		},
	},
	{
		name: "restart",
		inject: func(i *injector) error {
			i.node.stop(false)
			return i.node.start()
		},
	},
	// Those above are spared the survivor.
	{name: "pause", inject: func(i *injector) error {
		stopped := i.node.cmd.Process.Signal(syscall.SIGSTOP)
		i.wait(3.5, 6) // past the lease
		if stopped != nil && !errors.Is(stopped, os.ErrProcessDone) {
			return stopped
		}
		return i.node.resume()
	}},
	{name: "cut", inject: onLinks(0.5, 5, (*proxy.Proxy).Cut)},
	{name: "freeze", inject: onLinks(0.5, 5, (*proxy.Proxy).Freeze)},
	{name: "block-requests", inject: onLinks(0.5, 5, func(p *proxy.Proxy) { p.Block(proxy.Requests) })},
	{name: "block-replies", inject: onLinks(0.5, 5, func(p *proxy.Proxy) { p.Block(proxy.Replies) })},
	{name: "delay", inject: onLinks(1, 3, func(p *proxy.Proxy) { p.Delay(rand.N(200 * time.Millisecond)) })},
	{name: "drop-replies", inject: hangUp(proxy.Replies, 0)},
	{name: "late-requests", inject: hangUp(proxy.Requests, 3)},
	{
		name: "skew",
		inject: func(i *injector) error {
			i.node.order(fmt.Sprint("skew ", i.between(-10, 10)))
			i.wait(1, 4)
			i.node.order("skew 0s")
			return nil
		},
	},
}

const mortal = 2 // how many of the first nodeFaults end the process

func onLinks(least, most float64, spoil func(*proxy.Proxy)) func(*injector) error {
	return func(i *injector) error {
		i.node.eachLink(spoil)
		i.wait(least, most)
		i.node.eachLink((*proxy.Proxy).Mend)
		return nil
	}
}

// hangUp closes the node's connections on what is held in them. Requests still reach
// etcd afterwards.
func hangUp(d proxy.Direction, lateBy float64) func(*injector) error {
	return func(i *injector) error {
		i.node.eachLink(func(p *proxy.Proxy) { p.Hold(d) })
		i.wait(0.2, 0.5)
		i.node.eachLink((*proxy.Proxy).Hangup)
		i.wait(0, lateBy)
		i.node.eachLink((*proxy.Proxy).Mend)
		return nil
	}
}

func (i *injector) between(least, most float64) time.Duration {
	return time.Duration((least + (most-least)*i.random.Float64()) * float64(time.Second))
}

func (i *injector) wait(least, most float64) { backoff.Sleep(i.ctx, i.between(least, most)) }

// disturb runs four injectors side by side: of nodes, of keys and leases, of etcd, and of aimed faults. With an archive or an
// outbox, a fifth crashes their database, and remote workers have one of their own.
// Each goes through all its faults, in an order of the seed's, before it repeats one.
func (r *run) disturb(ctx context.Context) error {
	file, err := os.Create(filepath.Join(r.dir, "faults.log"))
	if err != nil {
		return err
	}
	defer file.Close()
	faultLog := log.New(file, "", log.Ltime|log.Lmicroseconds)
	end := time.Now().Add(r.duration)
	injectors, ctx := errgroup.WithContext(ctx)
	type deck struct {
		faults []fault
		rest   float64 // the longest pause, in seconds
	}
	ofEtcd := deck{faults: etcdFaults, rest: 20}
	if r.options.etcd == onServe {
		ofEtcd = deck{faults: memberFaults, rest: 6}
	}
	decks := []deck{{faults: nodeFaults, rest: 2}, {faults: outsideFaults, rest: 6}, ofEtcd, {faults: r.aimedFaults(), rest: 2}}
	if r.database != nil {
		decks = append(decks, deck{faults: []fault{crashDatabase}, rest: 30})
	}
	if r.remote {
		decks = append(decks, deck{faults: remoteFaults, rest: 6})
	}
	for stream, deck := range decks {
		i := &injector{run: r, ctx: ctx, random: rand.New(rand.NewPCG(r.seed, uint64(stream)))}
		injectors.Go(func() error {
			for {
				for _, n := range i.random.Perm(len(deck.faults)) {
					backoff.Sleep(ctx, min(i.between(0, deck.rest), time.Until(end)))
					if ctx.Err() != nil || !time.Now().Before(end) {
						return ctx.Err()
					}
					if err := i.deal(deck.faults[n], stream == 0, n < mortal, faultLog); err != nil {
						return fmt.Errorf("inject %s: %w", deck.faults[n].name, err)
					}
				}
			}
		})
	}
	return injectors.Wait()
}

func (i *injector) deal(f fault, ofNode, endsProcess bool, faultLog *log.Logger) error {
	i.disturbing.RLock()
	defer i.disturbing.RUnlock()
	subject := ""
	if ofNode {
		i.node = i.nodes[i.random.IntN(len(i.nodes))]
		if endsProcess {
			i.node = i.nodes[1+i.random.IntN(len(i.nodes)-1)]
		}
		i.node.busy.Lock()
		defer i.node.busy.Unlock()
		subject = i.node.name
	}
	if !f.aimed {
		i.mu.Lock()
		i.injected[f.name]++
		i.mu.Unlock()
	}
	faultLog.Printf("%s %s begins, after revision %d", f.name, subject, i.journal.Revision())
	defer faultLog.Printf("%s %s ends", f.name, subject)
	return f.inject(i)
}
