package steps

import (
	"context"
	"slices"
	"sync"

	"github.com/tenure/tenure/internal/jobs/schema"
)

// An inbox is the signals that a run has not received. An attempt reads it when it first needs it, and
// that is enough: whatever comes later also writes the run's wake key, and so brings another attempt.
type inbox struct {
	journal Journal

	mu   sync.Mutex
	read *schema.Inbox
}

// take removes the first signal that is wanted, for its caller to record. If there is none, it returns
// the inbox that it has looked at.
func (in *inbox) take(ctx context.Context, wanted func(*schema.Signal) bool) (*schema.Signal, *schema.Inbox, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err := in.load(ctx); err != nil {
		return nil, nil, err
	}
	for i, signal := range in.read.Signals {
		if wanted(&signal) {
			in.read.Signals = slices.Delete(in.read.Signals, i, i+1)
			return &signal, nil, nil
		}
	}
	return nil, &schema.Inbox{Revision: in.read.Revision}, nil
}

// unread returns the signals that are left.
func (in *inbox) unread(ctx context.Context) (*schema.Inbox, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	err := in.load(ctx)
	return in.read, err
}

// assumeEmpty spares a read, unless there has been one.
func (in *inbox) assumeEmpty() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.read == nil {
		in.read = &schema.Inbox{}
	}
}

// load reads the inbox, once. The caller holds the mutex.
func (in *inbox) load(ctx context.Context) error {
	if in.read != nil {
		return nil
	}
	read, err := in.journal.ReadInbox(ctx)
	if err == nil {
		in.read = &read
	}
	return err
}
