//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/tools/cluster"
)

// An sdk is how the benchmark's worker is run in one language.
type sdk struct{ name, program, script string }

var (
	typescript = sdk{name: "TypeScript", program: "node", script: "worker.js"}
	python     = sdk{name: "Python", program: "python3", script: "worker.py"}
)

// withRemote measures something on one "tenure serve", with a remote worker that is ready to begin.
func (l *lab) withRemote(ctx context.Context, language sdk, flags []string, measure func(s *site, server string, worker *script) (float64, error)) (float64, error) {
	binary, err := cluster.BuildTenure(ctx, l.dir)
	if err != nil {
		return 0, err
	}
	address := cluster.FreeAddresses(ctx, 1)[0]
	start := func(dir string) (*cluster.Cluster, error) {
		return cluster.Serve(ctx, binary, dir, 1, append([]string{"--listen", address, "--no-auth"}, flags...)...)
	}
	return onCluster(ctx, l, start, func(s *site) (float64, error) {
		server := "http://" + address
		worker, err := l.startScript(ctx, []string{"TENURE_SERVER=" + server}, language.program, language.script, strconv.Itoa(manyJobs), kind.Name())
		if err != nil {
			return 0, err
		}
		defer worker.kill()
		return measure(s, server, worker)
	})
}

// withoutArchive has a node keep finished work where its peers do, in the one store.
var withoutArchive = []string{"--archive", "off"}

// compareRemote records TypeScript over a peer, and beside that Python, and TypeScript on a node that also archives.
func (l *lab) compareRemote(figure, unit string, ours func(sdk, []string) (float64, error), theirs side) error {
	err := l.compare(figure, unit, side{name: typescript.name, measure: func() (float64, error) { return ours(typescript, withoutArchive) }}, theirs)
	if err != nil {
		return err
	}
	inPython, badPython := ours(python, withoutArchive)
	l.detail(figure, python.name+", "+unit, inPython)
	archiving, badArchive := ours(typescript, nil)
	l.detail(figure, typescript.name+" with the archive, "+unit, archiving)
	return errors.Join(badPython, badArchive)
}

func nodeVsBullMQ(ctx context.Context, l *lab) error {
	ours := func(language sdk, flags []string) (float64, error) {
		return l.withRemote(ctx, language, flags, func(s *site, _ string, worker *script) (float64, error) {
			if err := s.fill(ctx, make([]time.Time, manyJobs)); err != nil {
				return 0, err
			}
			began, err := drainBy(ctx, worker)
			if err != nil {
				return 0, err
			}
			end, err := done(ctx, tenureQueue{site: s}, manyJobs)
			return manyJobs / end.Sub(began).Seconds(), err
		})
	}
	return l.compareRemote("node_vs_bullmq", "jobs/s", ours, side{name: "BullMQ", measure: func() (float64, error) { return l.drainBullMQ(ctx) }})
}

// drainBy has a worker begin, and returns when it did, once it says that it is done.
func drainBy(ctx context.Context, worker *script) (began time.Time, _ error) {
	if err := sleep(ctx, 500*time.Millisecond); err != nil { // the server flushes what it was given
		return began, err
	}
	began = time.Now()
	return began, errors.Join(worker.begin(), worker.await("done"))
}

func (l *lab) drainBullMQ(ctx context.Context) (float64, error) {
	address, stop, err := l.startRedis(ctx)
	if err != nil {
		return 0, err
	}
	defer stop()
	_, port, _ := net.SplitHostPort(address)
	worker, err := l.startScript(ctx, nil, "node", "bullmq.js", strconv.Itoa(manyJobs), hundredBytes.Text, port)
	if err != nil {
		return 0, err
	}
	defer worker.kill()
	began, err := drainBy(ctx, worker)
	return manyJobs / time.Since(began).Seconds(), err
}

func nodeWorkflowVsRestate(ctx context.Context, l *lab) error {
	ours := func(language sdk, flags []string) (float64, error) {
		return l.withRemote(ctx, language, flags, func(_ *site, server string, worker *script) (float64, error) {
			run, err := overHTTP(ctx, server)
			if err := errors.Join(err, worker.begin()); err != nil {
				return 0, err
			}
			return workflowRate(run)
		})
	}
	theirs := func() (float64, error) { return l.measureRestate(ctx, typescript.name) }
	return l.compareRemote("node_workflow_vs_restate", "runs/s", ours, side{name: "Restate", measure: theirs})
}

// overHTTP starts each run with one request, and waits for it with another.
func overHTTP(ctx context.Context, server string) (runner, error) {
	c, err := client.New(client.Config{Server: server, Transport: &http.Transport{MaxIdleConnsPerHost: 64}})
	return func(steps int) (int, error) {
		receipt, err := c.Enqueue(ctx, counting.Job(steps))
		if err != nil {
			return 0, err
		}
		job, err := c.Wait(ctx, "", receipt.ID)
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(string(job.Result))
	}, err
}
