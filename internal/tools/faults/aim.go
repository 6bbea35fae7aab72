//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/tools/faults/load"
)

// aimedFaults stop a node just before or after each kind of commit that matters.
func (r *run) aimedFaults() (faults []fault) {
	commits := load.Commits
	if r.archive {
		commits = slices.Concat(commits, load.ArchiveCommits, load.ArchiveCommits) // twice, so that a short run reaches them
	}
	if r.outbox {
		commits = slices.Concat(commits, load.OutboxCommits, load.OutboxCommits, load.OutboxCommits)
	}
	for _, c := range commits {
		for _, side := range []string{"before", "after"} {
			moment := side + "-" + c.Name
			r.reached[moment] = 0
			inject := func(i *injector) error { return i.aimAt(moment, side+" "+c.Name) }
			faults = append(faults, fault{name: moment, inject: inject, aimed: true})
		}
	}
	return faults
}

// aimAt waits until a node has stopped itself at a moment. It then kills that node, or has it go on after its lease.
func (i *injector) aimAt(moment, order string) error {
	stopped, err := i.awaitStop(order)
	if stopped == nil {
		return err
	}
	defer stopped.busy.Unlock()
	i.mu.Lock()
	i.reached[moment]++
	i.mu.Unlock()
	isOfDatabase := strings.Contains(moment, "archive") || strings.Contains(moment, "outbox")
	if isOfDatabase && i.random.IntN(2) == 0 {
		if err := crashDatabase.inject(i); err != nil {
			return err
		}
	}
	if stopped.index == 0 || i.random.IntN(3) == 0 {
		i.wait(3.5, 4.5)
		return stopped.resume()
	}
	stopped.kill()
	return stopped.start()
}

// awaitStop gives the order to each node that has no other fault. It returns the one that obeys, still busy, or nil
// if none does in time.
func (i *injector) awaitStop(order string) (stopped *node, _ error) {
	ticket := filepath.Join(i.dir, "ticket-"+strings.ReplaceAll(time.Now().Format("150405.000000"), ".", ""))
	if err := os.WriteFile(ticket, nil, 0o600); err != nil {
		return nil, err
	}
	for _, n := range i.nodes {
		if !n.busy.TryLock() {
			continue
		}
		defer func() {
			if n != stopped {
				n.busy.Unlock()
			}
		}()
		n.order("aim " + order + " " + ticket)
	}
	select {
	case stopped = <-i.stops:
		return stopped, nil
	case <-time.After(2 * time.Second):
	}
	if err := os.Remove(ticket); !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	select {
	case stopped = <-i.stops: // it took the ticket at the last moment
		return stopped, nil
	case <-time.After(time.Minute):
		return nil, fmt.Errorf("a node took %s, and did not report", ticket)
	}
}
