//go:build linux

// Bench measures Tenure against River, asynq, BullMQ, DBOS, Restate, raw etcd and plain HTTP. See
// docs/inside/performance.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"syscall"
)

// A trial measures one or more figures in each round.
type trial struct {
	figures []string
	round   func(context.Context, *lab) error
	long    bool // it runs only if it is named, and once
}

var trials = []trial{
	{figures: []string{"drain_100_slots_vs_river"}, round: drainVsRiver("drain_100_slots_vs_river", slots)},
	{figures: []string{"drain_10ms_vs_river"}, round: drainSlowVsRiver},
	{figures: []string{"drain_vs_river"}, round: drainVsRiver("drain_vs_river", manySlots)},
	{figures: []string{"drain_vs_asynq"}, round: drainVsAsynq},
	{figures: []string{"flow_vs_river"}, round: flowVsRiver},
	{figures: []string{"enqueue_vs_asynq"}, round: enqueueVsAsynq},
	{figures: []string{"enqueue_vs_river"}, round: enqueueVsRiver},
	{figures: []string{"bulk_vs_etcd"}, round: bulkVsEtcd},
	{figures: []string{"latency_vs_river"}, round: latencyVsRiver},
	{figures: []string{"outbox_flow_vs_river"}, round: outboxFlowVsRiver},
	{figures: []string{"outbox_latency_ms"}, round: outboxLatency},
	{figures: []string{"lateness_vs_river"}, round: latenessVsRiver},
	{figures: []string{"ticks_on_time"}, round: ticksOnTime},
	{figures: []string{"overload_vs_peak"}, round: overloadVsPeak},
	{figures: []string{"start_100k_s", "rss_100k_mib", "growth_1m"}, round: start},
	{figures: []string{"handover_ms", "failover_over_ttl_s"}, round: handover},
	{figures: []string{"deliver_vs_http"}, round: deliverVsHTTP("deliver_vs_http", 1, 20_000)},
	{figures: []string{"keyed_vs_parallel"}, round: keyedVsParallel},
	{figures: []string{"many_per_call_vs_single"}, round: manyPerCallVsSingle},
	{figures: []string{"idle_hook_kib"}, round: idleHooks},
	{figures: []string{"drain_3_nodes_vs_1"}, round: drainThreeNodes},
	{figures: []string{"serve_vs_etcd"}, round: serveVsEtcd},
	{figures: []string{"member_failover_s"}, round: memberFailover},
	{figures: []string{"keyed_api_vs_open"}, round: keyedAPIVsOpen},
	{figures: []string{"fanout_vs_http"}, round: deliverVsHTTP("fanout_vs_http", 1000, 100)},
	{figures: []string{"quiet_tenant_wait"}, round: quietTenantWait},
	{figures: []string{"tenants_100k_cost"}, round: manyTenantsCost},
	{figures: []string{"workers_1000_cost"}, round: manyWorkersCost},
	{figures: []string{"rate_achieved"}, round: rateAchieved},
	{figures: []string{"idle_queue_kib"}, round: idleQueues},
	{figures: []string{"workflow_vs_dbos"}, round: workflowVsDBOS},
	{figures: []string{"workflow_vs_restate"}, round: workflowVsRestate},
	{figures: []string{"node_vs_bullmq"}, round: nodeVsBullMQ},
	{figures: []string{"node_workflow_vs_restate"}, round: nodeWorkflowVsRestate},
	{figures: []string{"batch_vs_plain"}, round: batchVsPlain},
	{figures: []string{"parked_run_kib"}, round: parkedRuns},
	{figures: []string{"steps_growth"}, round: stepsGrowth},
	{figures: []string{"ask_vs_step"}, round: askVsStep},
	{figures: []string{"stream_commits", "stream_delay_ms"}, round: streamCommits},
	{figures: []string{"work_vs_exec"}, round: workVsExec},
	{figures: []string{"encrypted_vs_plain"}, round: encryptedVsPlain},
	{figures: []string{"large_payload_vs_store"}, round: largePayloadVsStore("large_payload_vs_store", inBucket)},
	{figures: []string{"large_payload_vs_folder"}, round: largePayloadVsStore("large_payload_vs_folder", inFolder)},
	{figures: []string{"archive_vs_plain"}, round: archiveVsPlain("archive_vs_plain", inSQLite)},
	{figures: []string{"archive_vs_plain_postgres"}, round: archiveVsPlain("archive_vs_plain_postgres", inPostgres)},
	{figures: []string{"archive_search_growth"}, round: archiveSearchGrowth("archive_search_growth", inSQLite), long: true},
	{figures: []string{"archive_search_growth_postgres"}, round: archiveSearchGrowth("archive_search_growth_postgres", inPostgres), long: true},
	{figures: []string{"batch_1m_s"}, round: millionMembers, long: true},
	{figures: []string{"sustained_vs_river"}, round: sustainedVsRiver, long: true},
	{figures: []string{"sustained_on_etcd"}, round: sustained("sustained_on_etcd", (*lab).steadyOnEtcd), long: true},
	{figures: []string{"sustained_with_archive"}, round: sustained("sustained_with_archive", func(l *lab) steadyContender { return l.steadyOnServe() }), long: true},
}

func main() {
	asJSON := flag.Bool("json", false, "print one object of the medians")
	only := flag.String("only", "", "measure only these `figures`, with commas between them")
	rounds := flag.Int("rounds", 3, "how often to measure each")
	profile := flag.String("cpuprofile", "", "write this process's profile to `file`, and each node's beside it")
	distance := flag.Duration("distance", 0, "add this to each round trip between a contender and its server")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if setting := os.Getenv(restateVariable); setting != "" {
		err := printRestate(ctx, setting)
		stop()
		if err != nil {
			log.Fatal(err)
		}
		return
	}
	l := &lab{only: *only, profile: *profile, distance: *distance}
	err := profiled(*profile, func() error { return l.run(ctx, *rounds) })
	stop()
	if err == nil && *asJSON {
		err = json.NewEncoder(os.Stdout).Encode(l.medians())
	} else if err == nil {
		err = l.print(os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (l *lab) run(ctx context.Context, rounds int) error {
	chosen := slices.DeleteFunc(slices.Clone(trials), func(t trial) bool {
		return l.only == "" && t.long || !slices.ContainsFunc(t.figures, l.wants)
	})
	switch {
	case len(chosen) == 0:
		var names []string
		for _, t := range trials {
			names = append(names, t.figures...)
		}
		return fmt.Errorf("-only is %q, and must be one of %q", l.only, names)
	case rounds < 1 || flag.NArg() > 0:
		return errors.New("-rounds must be 1 or more, and there are no arguments")
	}
	defer l.close()
	if err := l.open(ctx); err != nil {
		return err
	}
	for _, t := range chosen {
		for round := 0; round < rounds && (round == 0 || !t.long); round++ {
			l.round = round
			if err := t.round(ctx, l); err != nil {
				return fmt.Errorf("%s: %w", t.figures[0], err)
			}
		}
	}
	return nil
}

func profiled(path string, run func() error) error {
	if path == "" {
		return run()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return run()
}
