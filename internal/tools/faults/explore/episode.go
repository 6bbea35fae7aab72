package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/guard"
	"github.com/tenure/tenure/internal/tools/faults/journal"
	"github.com/tenure/tenure/internal/tools/faults/load"
	"github.com/tenure/tenure/scheduler/schedulertest"
)

// settling is how long the work has to finish once the faults have stopped.
const settling = time.Minute

// An episode is the run of one seed, on an etcd of its own.
type episode struct {
	options
	server  string // etcd's binary, or empty for the embedded etcd
	choices *choices

	etcd     *clientv3.Client // which no fault touches
	receiver string
	blobs    string               // a folder, for the even seeds, whose content is encrypted
	clock    *schedulertest.Clock // of every node's scheduler
	log      *zap.Logger
	journal  journal.Journal
	calm     chan struct{} // closed after the last fault
	started  []*node       // the latest start of each node
}

// judge performs the episode. If it fails, its choices are printed, and its history and logs are kept.
func (e *episode) judge(ctx context.Context, total *tally) error {
	dir, err := os.MkdirTemp("", fmt.Sprint("tenure-seed-", e.choices.seed, "-"))
	if err != nil {
		return err
	}
	logs, err := os.Create(filepath.Join(dir, "nodes.log"))
	if err != nil {
		return err
	}
	defer logs.Close()
	e.log = newLog(logs)
	if e.choices.seed%2 == 0 {
		e.blobs = filepath.Join(dir, "blobs")
	}
	log.Printf("seed %d on etcd %s", e.choices.seed, e.options.etcd) // first, in case of a panic
	if err := e.perform(ctx); err != nil {
		return fmt.Errorf("seed %d, whose logs are in %s: %w", e.choices.seed, dir, err)
	}
	for _, n := range e.started {
		if n.stoppedAt != 0 {
			e.journal.Report(load.StopReport(n.load.Process, n.stoppedAt))
		}
	}

	verdict := e.journal.Judge()
	made := e.choices.end()
	total.add(made, verdict)
	if e.lacks != "" && guard.Noticed(e.lacks, verdict.Violations) > 0 {
		fmt.Printf("seed=%d without=%s noticed=%d\n", e.choices.seed, e.lacks, guard.Noticed(e.lacks, verdict.Violations))
		return cmp.Or(os.RemoveAll(dir), errNoticed)
	}
	if e.lacks != "" || len(verdict.Violations) == 0 {
		return os.RemoveAll(dir)
	}
	for _, c := range made {
		fmt.Println(c)
	}
	for _, violation := range verdict.Violations[:min(len(verdict.Violations), 20)] {
		log.Print(violation)
	}
	flags := fmt.Sprintf("-seed %d -duration %v -etcd %s -nodes %d", e.choices.seed, e.duration, e.options.etcd, e.nodes)
	log.Printf("run it again with %s; the history and the logs are in %s", flags, dir)
	fmt.Printf("seed=%d faults=%d violations=%d\n", e.choices.seed, len(made), len(verdict.Violations))
	if err := e.journal.Save(dir, flags); err != nil {
		return err
	}
	return errViolated
}

func newLog(file *os.File) *zap.Logger {
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.Lock(file), zap.InfoLevel))
}

func (e *episode) perform(ctx context.Context) error {
	client, stopEtcd, err := startEtcd(ctx, e.server)
	if err != nil {
		return err
	}
	defer stopEtcd()
	e.etcd = client
	receiver := httptest.NewServer(journal.Receiver{Journal: &e.journal, Delay: 4 * time.Millisecond})
	defer receiver.Close()
	e.receiver = receiver.URL
	e.clock = schedulertest.NewClock(time.Now())
	e.calm = make(chan struct{})
	e.started = make([]*node, e.nodes)

	background, stopBackground := context.WithCancel(ctx)
	var parts errgroup.Group
	parts.Go(func() error { return e.journal.Follow(background, client) })
	parts.Go(func() error { return e.moveClock(background) })
	parts.Go(func() error {
		defer stopBackground()
		err := e.disturb(ctx)
		if err == nil {
			err = e.drain(ctx)
		}
		e.stopNodes()
		return errors.Join(err, e.journal.CatchUp(ctx, client))
	})
	return parts.Wait()
}

// moveClock has the schedulers' time pass at about the real pace, and ten times as fast after the last fault.
func (e *episode) moveClock(ctx context.Context) error {
	const step = 5 * time.Millisecond
	for backoff.Sleep(ctx, step) {
		select {
		case <-e.calm:
			e.clock.Advance(10 * step)
		default:
			e.clock.Advance(step)
		}
	}
	return nil
}

// disturb lets the faults happen. It returns when they are over, and each node runs.
func (e *episode) disturb(ctx context.Context) error {
	var keepers errgroup.Group
	for index := range e.started {
		keepers.Go(func() error { return e.keepRunning(index) })
	}
	backoff.Sleep(ctx, e.duration)
	e.choices.end()
	close(e.calm)
	return keepers.Wait()
}

// keepRunning starts a node again whenever a fault has ended it.
func (e *episode) keepRunning(index int) error {
	for start := 0; ; start++ {
		n, err := e.startNode(index, start)
		if err != nil {
			return err
		}
		e.started[index] = n
		select {
		case <-n.running.Done():
		case <-e.calm:
		}
		if n.running.Err() == nil {
			return nil
		}
		<-n.finished
	}
}

// drain ends the load, and waits for the work to finish by itself.
func (e *episode) drain(ctx context.Context) error {
	deadline := time.Now().Add(settling)
	for _, n := range e.started {
		n.load.Calm()
	}
	for _, n := range e.started {
		select {
		case <-n.calmed:
		case <-n.finished:
		case <-time.After(time.Until(deadline)):
		}
	}
	return e.journal.AwaitWork(ctx, e.etcd, deadline)
}

func (e *episode) stopNodes() {
	var stopping sync.WaitGroup
	for _, n := range e.started {
		if n != nil {
			stopping.Go(func() {
				n.stop()
				<-n.finished
			})
		}
	}
	stopping.Wait()
}
