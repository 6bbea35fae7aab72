//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/payloads"
	"github.com/tenure/tenure/payloads/s3"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// usePayloads gives the site's stores some settings, from now on.
func (s *site) usePayloads(ctx context.Context, cfg store.PayloadConfig) (err error) {
	s.payloads = cfg
	s.store, err = s.open(ctx)
	if err == nil {
		s.jobs, err = scheduler.New(s.store, scheduler.Config{})
	}
	return err
}

func encryptedVsPlain(ctx context.Context, l *lab) error {
	key := make([]byte, 32)
	rand.Read(key)
	master, err := payloads.Keys(key)
	if err != nil {
		return err
	}
	var encrypted contender = func(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error) {
		return onEtcd(ctx, l, 1, func(s *site) (float64, error) {
			if err := s.usePayloads(ctx, store.PayloadConfig{MasterKey: master}); err != nil {
				return 0, err
			}
			return measure(tenureQueue{site: s, slots: slots, handle: handle})
		})
	}
	return l.compare("encrypted_vs_plain", "jobs/s", encrypted.side(ctx, "encrypted", slots, drain), l.onTenure(1).side(ctx, "plain", slots, drain))
}

const (
	largeJobs   = 300
	largeBytes  = 2_000_000
	largeAtOnce = 8
)

// A blobPlace opens an empty one for a site.
type blobPlace func(ctx context.Context, s *site, dir string) (store.Blobs, error)

func inFolder(_ context.Context, _ *site, dir string) (store.Blobs, error) {
	return payloads.Folder(dir)
}

func inBucket(ctx context.Context, s *site, dir string) (store.Blobs, error) {
	server, err := cluster.StartSeaweed(ctx, dir)
	if err != nil {
		return nil, err
	}
	s.undo = append(s.undo, server.Close)
	return s3.New(server.Config())
}

// largePayloadVsStore has JSON of random bytes in base64, which compresses by a quarter.
func largePayloadVsStore(figure string, open blobPlace) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error {
		random := make([]byte, largeBytes/4*3)
		rand.Read(random)
		args := []byte(`"` + base64.StdEncoding.EncodeToString(random) + `"`)
		on := func(name string, move func(*site, store.Blobs) error) side {
			return side{name: name, measure: func() (float64, error) {
				return onEtcd(ctx, l, 1, func(s *site) (float64, error) { return s.timeWith(ctx, open, move) })
			}}
		}
		return l.compare(figure, "payloads/s",
			on("jobs", func(s *site, blobs store.Blobs) error { return s.moveAsJobs(ctx, figure, blobs, args) }),
			on("bare", func(_ *site, blobs store.Blobs) error { return moveBare(ctx, blobs, args) }))
	}
}

func (s *site) timeWith(ctx context.Context, open blobPlace, move func(*site, store.Blobs) error) (float64, error) {
	dir, err := os.MkdirTemp(s.dir, "blobs-")
	if err != nil {
		return 0, err
	}
	s.undo = append(s.undo, func() { _ = os.RemoveAll(dir) })
	blobs, err := open(ctx, s, dir)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = move(s, blobs)
	return largeJobs / time.Since(began).Seconds(), err
}

func eachLarge(do func(i int) error) error {
	var callers errgroup.Group
	callers.SetLimit(largeAtOnce)
	for i := range largeJobs {
		callers.Go(func() error { return do(i) })
	}
	return callers.Wait()
}

func moveBare(ctx context.Context, blobs store.Blobs, data []byte) error {
	return eachLarge(func(i int) error {
		name := fmt.Sprint("bare/", i)
		if err := blobs.Put(ctx, name, data); err != nil {
			return err
		}
		read, err := blobs.Get(ctx, name)
		return errors.Join(err, expect("bytes that were read", len(read), len(data)))
	})
}

func (s *site) moveAsJobs(ctx context.Context, figure string, blobs store.Blobs, args []byte) error {
	if err := s.usePayloads(ctx, store.PayloadConfig{Blobs: blobs}); err != nil {
		return err
	}
	var handled atomic.Int64
	large := scheduler.NewKind[json.RawMessage]("large")
	err := scheduler.Handle(s.jobs, large, func(_ context.Context, _ *scheduler.Attempt, read json.RawMessage) error {
		handled.Add(1)
		return expect("bytes that were read", len(read), len(args))
	})
	before, unread := s.bytesInEtcd(ctx)
	if err := errors.Join(err, unread); err != nil {
		return err
	}
	s.background(ctx, s.jobs.Run)
	err = eachLarge(func(int) error {
		_, err := s.jobs.Enqueue(ctx, scheduler.Job{Kind: large.Name(), Args: args})
		return err
	})
	if err == nil {
		err = until(ctx, 5*time.Millisecond, func() (bool, error) {
			if handled.Load() < largeJobs {
				return false, nil
			}
			_, succeeded, err := s.count(ctx)
			return succeeded == largeJobs, err
		})
	}
	after, unread := s.bytesInEtcd(ctx)
	s.detail(figure, "etcd's growth for each job, with its history, bytes", float64(after-before)/largeJobs)
	return errors.Join(err, unread)
}

func (s *site) bytesInEtcd(ctx context.Context) (int64, error) {
	status, err := s.Client.Status(ctx, s.Client.Endpoints()[0])
	if err != nil {
		return 0, err
	}
	return status.DbSizeInUse, nil
}
