package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
)

// ErrOldProcess is the error that package store exports, and describes.
var ErrOldProcess = errors.New("a process of the first release is live")

// newLanes starts the lanes of every process that reads format 2. Those of the first release
// have a random name of letters and digits, and so come before it.
const newLanes = "lanes/~"

// NeedsFormat2 is a guard for a write that the first release would get wrong. A commit that
// finds the store in format 1 raises it and goes on, or fails with [ErrOldProcess].
func (r Root) NeedsFormat2() Guard {
	return ValueIsNot(r.Key(formatKey), "1").Or(stillFormat1{root: r})
}

// stillFormat1 is that guard's error, which [Committer.Commit] does not pass on.
type stillFormat1 struct{ root Root }

func (stillFormat1) Error() string { return "the store is in format 1" }

func (r Root) oldLanes() Span { return Span{Key: r.Key("lanes/"), End: r.Key(newLanes)} }

// raiseFormat raises a store to format 2, unless an old process is live.
//
// An old process commits only through a lane, and reads the format after it has made one. So if
// there is no such lane when the format is raised, no old process ever commits again.
func (c *Committer) raiseFormat(ctx context.Context, root Root) error {
	return RetryOnConflict(ctx, func() error {
		stored, _, err := c.reader.Get(ctx, root.Key(formatKey))
		if err != nil || stored.Exists() && string(stored.Value) != "1" {
			return err
		}
		old, err := c.oldProcesses(ctx, root)
		if err != nil {
			return err
		}
		if len(old) > 0 {
			return fmt.Errorf("%w, and would get this wrong: upgrade or stop %s, and try again", ErrOldProcess, strings.Join(old, ", "))
		}
		_, err = c.Commit(ctx, Write{
			Verb:   "raise the format",
			Guards: []Guard{Modified(stored.Key, stored.Modified), Empty(root.oldLanes()).Or(ErrConflict)},
			Ops:    []Op{{Key: stored.Key, Value: []byte("2")}},
		})
		if errors.Is(err, ErrUnknown) {
			return ErrConflict // the next read shows whether it applied
		}
		if err == nil {
			c.conn.process.Log.Info("the store is now in format 2, which the first release cannot open", zap.String("prefix", string(root)))
		}
		return err
	})
}

// maxNamed bounds the processes that an error names.
const maxNamed = 10

// oldProcesses names the live processes of the first release. One that runs jobs or webhooks is in
// a group under its node's name. One that only writes has left no name, just its lane's lease.
func (c *Committer) oldProcesses(ctx context.Context, root Root) ([]string, error) {
	var names []string
	for e, err := range c.reader.Scan(ctx, Prefix(root.Key(Groups))) {
		if err != nil {
			return nil, err
		}
		m, _, _ := Decode[Member](e) // a corrupt one is no member
		if m.Node != "" && m.Format == 0 {
			names = append(names, fmt.Sprintf("node %q", m.Node))
		}
	}
	if len(names) == 0 {
		lanes, err := c.reader.Page(ctx, root.oldLanes(), maxNamed, 0)
		if err != nil {
			return nil, err
		}
		for _, lane := range lanes.Entries {
			names = append(names, fmt.Sprintf("the process with lease %x, which runs no jobs or webhooks", lane.Lease))
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), maxNamed)], nil
}
