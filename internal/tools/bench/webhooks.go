//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/election"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/webhook"
)

func (s *site) startReceiver(ctx context.Context) (_ *process, url string, _ error) {
	address := cluster.FreeAddresses(ctx, 1)[0]
	receiver, err := s.spawn(ctx, "receiver", "-receive", address)
	if err != nil {
		return nil, "", err
	}
	return receiver, "http://" + address + "/", until(ctx, 10*time.Millisecond, func() (bool, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil, receiver.await(ctx, 0)
	})
}

// subscribe spreads n webhooks over some topics.
func (s *site) subscribe(ctx context.Context, url string, n, topics int) (*webhook.Registry, error) {
	hooks, err := webhook.New(s.store, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	if err != nil {
		return nil, err
	}
	return hooks, inParallel(n, func(i int) error {
		_, err := hooks.Create(ctx, webhook.Spec{Name: strconv.Itoa(i), Topic: strconv.Itoa(i % topics), URL: url + strconv.Itoa(i)})
		return err
	})
}

// firstArrivals leaves out the calls that repeat another, and fails if an event was
// passed over.
func firstArrivals(calls []sample) (first []sample, _ error) {
	last := map[int64]int64{}
	for _, c := range calls {
		if c.number > last[c.source]+1 {
			return nil, fmt.Errorf("webhook %d got event %d after %d", c.source, c.number, last[c.source])
		} else if c.number > last[c.source] {
			first = append(first, c)
			last[c.source] = c.number
		}
	}
	return first, nil
}

// deliverVsHTTP times the backlog of some webhooks on one topic, from the start of
// the sender until the receiver has it all.
func deliverVsHTTP(figure string, webhooks, events int) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error {
		timed := func(prepare func(s *site, url string) (send func(context.Context) error, _ error)) func() (float64, error) {
			return func() (float64, error) {
				return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
					receiver, url, err := s.startReceiver(ctx)
					if err != nil {
						return 0, err
					}
					send, err := prepare(s, url)
					err = errors.Join(err, sleep(ctx, 500*time.Millisecond))
					if err != nil {
						return 0, err
					}
					began := time.Now()
					n := webhooks * events
					s.background(ctx, send)
					if err := receiver.await(ctx, n); err != nil {
						return 0, err
					}
					calls := receiver.seen()
					first, err := firstArrivals(calls)
					return float64(n) / calls[n-1].at.Sub(began).Seconds(), errors.Join(err, expect("first arrivals", len(first), n))
				})
			}
		}
		return l.compare(figure, "calls/s", side{
			name: "Tenure",
			measure: timed(func(s *site, url string) (func(context.Context) error, error) {
				hooks, err := s.subscribe(ctx, url, webhooks, 1)
				if err == nil {
					err = backlog(ctx, hooks, webhooks, slices.Repeat([]webhook.Event{event(0)}, events))
				}
				return hooks.Run, err
			}),
		}, side{
			name: "HTTP",
			measure: timed(func(_ *site, url string) (func(context.Context) error, error) {
				return func(ctx context.Context) error { return postAll(context.WithoutCancel(ctx), url, webhooks, events) }, nil
			}),
		})
	}
}

// backlog publishes events while the webhooks are paused, and lets them be numbered.
func backlog(ctx context.Context, hooks *webhook.Registry, webhooks int, events []webhook.Event) error {
	if err := inParallel(webhooks, func(i int) error { return hooks.Webhook(strconv.Itoa(i)).Pause(ctx) }); err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	var run errgroup.Group
	run.Go(func() error { return hooks.Run(running) })
	_, err := hooks.PublishMany(ctx, events)
	if err == nil {
		err = until(ctx, 50*time.Millisecond, func() (bool, error) {
			topic, err := hooks.Topic("0").Get(ctx)
			return topic.Last == int64(len(events)), err
		})
	}
	stop()
	return errors.Join(err, run.Wait(), inParallel(webhooks, func(i int) error { return hooks.Webhook(strconv.Itoa(i)).Resume(ctx) }))
}

// postAll is a plain loop of signed POSTs for each webhook.
func postAll(ctx context.Context, url string, webhooks, events int) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: webhooks}}
	payload := event(0).Payload
	defer client.CloseIdleConnections()
	signer, err := standard.NewWebhookRaw(make([]byte, 32))
	if err != nil {
		return err
	}
	post := func(target, id string) error {
		now := time.Now()
		signature, unsigned := signer.Sign(id, now, payload)
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(payload))
		err = errors.Join(err, unsigned)
		if err != nil {
			return err
		}
		req.Header = http.Header{
			"Content-Type": {"application/json"}, "Tenure-Event-Number": {id},
			"Webhook-Id": {id}, "Webhook-Timestamp": {strconv.FormatInt(now.Unix(), 10)}, "Webhook-Signature": {signature},
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	var loops errgroup.Group
	for i := range webhooks {
		loops.Go(func() (err error) {
			for number := 1; number <= events && err == nil; number++ {
				err = post(url+strconv.Itoa(i), strconv.Itoa(number))
			}
			return err
		})
	}
	return loops.Wait()
}

// idleHooks compares a node that leads one webhook with one that leads 10,001.
func idleHooks(ctx context.Context, l *lab) error {
	const n = 10_000
	memory := func(webhooks int) (float64, error) {
		return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
			if _, err := s.subscribe(ctx, "http://127.0.0.1/", webhooks, 1); err != nil {
				return 0, err
			}
			node, err := s.spawn(ctx, "node", "-hooks")
			if err != nil {
				return 0, err
			}
			err = until(ctx, 200*time.Millisecond, func() (bool, error) {
				seats, err := election.Seats(ctx, s.store)
				return len(seats) == webhooks+1, errors.Join(err, node.await(ctx, 0)) // the topic has one too
			})
			err = errors.Join(err, sleep(ctx, 3*time.Second))
			if err != nil {
				return 0, err
			}
			mib, err := resident(node.cmd.Process.Pid)
			return mib, errors.Join(err, node.stop())
		})
	}
	few, err := memory(1)
	if err != nil {
		return err
	}
	many, err := memory(1 + n)
	l.figure("idle_hook_kib", (many-few)*1024/n)
	return err
}
