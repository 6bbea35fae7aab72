//go:build linux

package main

import (
	"context"
	"runtime"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/dispatch"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// A shape is what a dispatcher has to choose among.
type shape struct{ tenants, workers, kinds int }

func manyTenantsCost(_ context.Context, l *lab) error {
	many := shape{tenants: 100_000, workers: 1, kinds: 1}
	one := shape{tenants: 1, workers: 1, kinds: 1}
	return l.compare("tenants_100k_cost", "ns", side{name: "100,000", measure: many.cost}, side{name: "one", measure: one.cost})
}

func manyWorkersCost(_ context.Context, l *lab) error {
	many := shape{tenants: 1, workers: 1000, kinds: 20}
	one := shape{tenants: 1, workers: 1, kinds: 1}
	return l.compare("workers_1000_cost", "ns", side{name: "1,000 with 20 kinds", measure: many.cost}, side{name: "one", measure: one.cost})
}

// cost is the dispatcher's time for a job, in nanoseconds. Behind a backlog of 200,000, with all of
// 1,000 slots taken, each round ends the oldest running job, enqueues another like it, and assigns one.
func (s shape) cost() (float64, error) {
	const backlog, slots, rounds = 200_000, 1000, 400_000
	d := dispatch.New(backlog)
	kinds := make([]string, s.kinds)
	for i := range kinds {
		kinds[i] = "kind-" + strconv.Itoa(i)
	}
	for i := range s.workers {
		d.SetWorker(schema.Worker{ID: strconv.Itoa(i), Offer: schema.Offer{Kinds: kinds, Capacity: slots / s.workers}})
	}
	now := stamp.Now()
	var revision int64
	enqueue := func(kind, tenant string) {
		revision++
		record := schema.Record{Kind: kind, State: schema.Pending, Tenant: tenant, Enqueued: now}
		d.SetJob(schema.Job{ID: strconv.FormatInt(revision, 10), Created: revision, Revision: revision, Record: record})
	}
	running := make(chan schema.Job, slots)
	assign := func() {
		now += 10
		for _, a := range d.Step(now).Assignments {
			for _, j := range a.Jobs {
				j.Revision++
				d.SetJob(j)
				running <- j
			}
			d.SettleAssignment(a)
		}
	}
	for i := range backlog {
		enqueue(kinds[i%s.kinds], "tenant-"+strconv.Itoa(i%s.tenants))
	}
	assign()
	runtime.GC()
	began := time.Now()
	for range rounds {
		if err := expect("running jobs", len(running), slots); err != nil {
			return 0, err
		}
		j := <-running
		j.State = schema.Succeeded
		j.Worker = ""
		j.Finished = now
		d.SetJob(j)
		d.DropJob(j.ID)
		enqueue(j.Kind, j.Tenant)
		assign()
	}
	return float64(time.Since(began).Nanoseconds()) / rounds, nil
}
