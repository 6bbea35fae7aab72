//go:build unix

// Faults runs Tenure nodes and a three-member etcd as processes on loopback, puts them
// under load and seeded faults, and judges what happened. docs/inside/evidence.md has the
// method.
//
//	go -C internal/tools run ./faults -seed 1 -duration 2m
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/tools/faults/guard"
	"github.com/tenure/tenure/internal/tools/faults/load"
)

type options struct {
	seed                    uint64
	duration                time.Duration
	etcd, without           string
	archive, outbox, remote bool
	encrypt                 bool
	dir                     string
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "chooses the faults and the load, though not how they interleave")
	flag.DurationVar(&o.duration, "duration", 2*time.Minute, "how long the faults go on")
	flag.StringVar(&o.etcd, "etcd", "3.7", "the server to build: 3.5, 3.6 or 3.7; or serve, for members that are \"tenure serve\"")
	flag.BoolVar(&o.archive, "archive", false, "give the nodes an archive in PostgreSQL, which is killed too")
	flag.BoolVar(&o.outbox, "outbox", false, "give them an outbox in that PostgreSQL")
	flag.BoolVar(&o.remote, "remote", false, "add a remote worker in Python, and one in TypeScript")
	flag.BoolVar(&o.encrypt, "encrypt", false, "encrypt all content, and keep large payloads in a folder")
	all := flag.Bool("all", false, "the same as -etcd serve -archive -outbox -remote -encrypt")
	flag.StringVar(&o.without, "without", "", guard.Usage())
	flag.StringVar(&o.dir, "dir", "", "a new folder for the history and the logs (default: a temporary one)")
	flag.Parse()
	if *all {
		o.etcd = onServe
		o.archive = true
		o.outbox = true
		o.remote = true
		o.encrypt = true
	}
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.judge(ctx)
	stop()
	if errors.Is(err, errViolated) {
		os.Exit(1)
	} else if err != nil {
		log.Print(err)
		os.Exit(2)
	}
}

var errViolated = errors.New("a guarantee was violated")

func (o options) judge(ctx context.Context) (err error) {
	if o.dir == "" {
		o.dir, err = os.MkdirTemp("", fmt.Sprint("tenure-faults-", o.seed, "-"))
	} else {
		err = os.Mkdir(o.dir, 0o750)
	}
	if err != nil {
		return err
	}
	log.Printf("seed %d on etcd %s; the history and the logs go to %s", o.seed, o.etcd, o.dir)
	r := &run{options: o, injected: map[string]int{}, reached: map[string]int{}, stops: make(chan *node, 1)}
	err = r.perform(ctx)
	history := r.journal.History()
	flags := fmt.Sprintf("-seed %d -duration %v -etcd %s -archive=%t -outbox=%t -remote=%t -encrypt=%t -without %q",
		o.seed, o.duration, o.etcd, o.archive, o.outbox, o.remote, o.encrypt, o.without)
	err = errors.Join(err, r.journal.Save(o.dir, flags))
	if err != nil && len(r.violations) == 0 {
		return err
	}

	verdict := r.journal.Judge()
	verdict.Violations = append(r.violations, verdict.Violations...)
	for _, violation := range verdict.Violations[:min(len(verdict.Violations), 20)] {
		log.Print(violation)
	}
	aimed := sum(r.reached)
	unseen := load.Unseen(history.Changes)
	goroutines, goroutinesLater := history.Growth(0)
	heap, heapLater := history.Growth(1)
	log.Printf("injected %v", r.injected)
	log.Printf("reached %v", r.reached)
	log.Printf("%d jobs were assigned ahead of a free slot, and %d as they were enqueued", verdict.Ahead, verdict.AtEnqueue)
	log.Printf("%d jobs were archived, and %d came back for a retry", len(history.Rows), verdict.Recalled)
	log.Printf("%d jobs and events were committed to the outbox", len(history.Orders))
	log.Printf("remote workers ran %d handlers and steps", r.remoteCalls.Load())
	log.Printf("operators made %d changes through the service", verdict.Acts)
	log.Printf("%d jobs with large payloads succeeded", verdict.Bulky)
	log.Printf("%d questions were answered", verdict.Answers)
	log.Printf("runs were retried %d times, and blocked by a deploy %d times", verdict.Retried, verdict.Blocked)
	log.Printf("%d changes, %d reports, %d calls; the survivor went from %d to %d goroutines, and from %d to %d KiB",
		len(history.Changes), len(history.Reports), len(history.Arrivals), goroutines, goroutinesLater, heap>>10, heapLater>>10)
	fmt.Printf("seed=%d faults=%d aimed=%d jobs=%d ticks=%d events=%d batches=%d runs=%d violations=%d\n",
		o.seed, sum(r.injected)+aimed, aimed, verdict.Jobs, verdict.Ticks, verdict.Events, verdict.Batches, verdict.Runs, len(verdict.Violations))
	switch {
	case o.without != "" && guard.Noticed(o.without, verdict.Violations) == 0:
		return guard.ErrBlind
	case o.without != "":
		fmt.Printf("without=%s noticed=%d\n", o.without, guard.Noticed(o.without, verdict.Violations))
	case len(verdict.Violations) > 0:
		return errViolated
	case o.remote && r.remoteCalls.Load() == 0:
		return errors.New("the remote workers ran nothing: see their logs")
	case verdict.Acts == 0 || o.encrypt && verdict.Bulky == 0:
		return errors.New("no operator's act or no large payload got through, so the run shows too little: give it a longer -duration")
	case len(unseen) > 0:
		return fmt.Errorf("the history has no commit of the kinds %v: give the run a longer -duration, or bring load.Commits up to date", unseen)
	case aimed == 0:
		return errors.New("no aimed fault found its moment, so the run shows too little: give it a longer -duration")
	}
	return nil
}

func sum(counts map[string]int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}
