// Explore runs Tenure nodes inside one process, and has a seed choose a fault at each of their requests to
// etcd. The checker of the process run judges what happened. docs/inside/evidence.md has the method.
//
//	go -C internal/tools run ./faults/explore -seed 1 -faults 10000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/internal/tools/faults/guard"
)

type options struct {
	seed          uint64
	faults, nodes int
	duration      time.Duration
	etcd, without string
	lacks         string // the guard that this program was built without
}

var (
	errViolated = errors.New("a guarantee was violated")
	errNoticed  = errors.New("the checker has noticed that the guard is missing")
)

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "the first seed")
	flag.IntVar(&o.faults, "faults", 1, "go on to the next seed until there have been this many faults")
	flag.DurationVar(&o.duration, "duration", 10*time.Second, "how long the faults of each seed go on")
	flag.IntVar(&o.nodes, "nodes", 3, "how many nodes there are")
	flag.StringVar(&o.etcd, "etcd", embeddedSeries, "3.7 is embedded; 3.5 and 3.6 are built, and run as a process")
	flag.StringVar(&o.without, "without", "", guard.Usage())
	flag.StringVar(&o.lacks, "lacks", "", "the guard that this program was built without; -without sets it")
	flag.Parse()
	log.SetFlags(log.Ltime)

	err := o.run(context.Background())
	if errors.Is(err, errViolated) {
		os.Exit(1)
	} else if err != nil {
		log.Print(err)
		os.Exit(2)
	}
}

func (o options) run(ctx context.Context) error {
	if o.nodes < 1 {
		return errors.New("-nodes must be at least 1")
	}
	work, err := os.MkdirTemp("", "tenure-explore-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }() // it is a temporary folder
	if o.without != "" {
		return o.runWithout(ctx, work)
	}
	server := ""
	if o.etcd != embeddedSeries {
		server, err = cluster.Build(ctx, o.etcd, work)
		if err != nil {
			return err
		}
	}
	var total tally
	for seed := o.seed; total.count() < o.faults; seed++ {
		before := total.count()
		e := episode{options: o, server: server, choices: newChoices(seed)}
		err := e.judge(ctx, &total)
		if errors.Is(err, errNoticed) {
			return nil
		}
		if err != nil {
			return err
		}
		if total.count() == before {
			return fmt.Errorf("seed %d chose no fault: give it a longer -duration", seed)
		}
	}

	if o.lacks != "" {
		return guard.ErrBlind
	}
	log.Printf("by kind: %v", total.byFault)
	log.Printf("by request: %v", total.byRequest)
	fmt.Printf("seeds=%d faults=%d jobs=%d ticks=%d events=%d batches=%d runs=%d retried=%d blocked=%d acts=%d bulky=%d violations=0\n",
		total.seeds, total.count(), total.jobs, total.ticks, total.events, total.batches, total.runs, total.retried, total.blocked, total.acts, total.bulky)
	return nil
}

// runWithout builds this program again, from a library that lacks a guard, and runs that instead.
func (o options) runWithout(ctx context.Context, work string) error {
	binary, err := guard.Build(ctx, "internal/tools/faults/explore", work, o.without)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, binary, append(os.Args[1:], "-without=", "-lacks", o.without)...) // the last of a flag holds
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	return cmd.Run()
}
