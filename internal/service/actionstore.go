package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

// A storedAction is the value of the key actions/<id>. The key stops/<id> asks its node to stop it.
type storedAction struct {
	Operation string    `json:"operation"`
	Queue     string    `json:"queue"`
	Tenant    string    `json:"tenant,omitempty"`
	Node      string    `json:"node"`
	State     string    `json:"state"`
	Count     int64     `json:"count"`
	StartedAt time.Time `json:"started_at"`
	UpdatedAt time.Time `json:"updated_at"`
	Error     string    `json:"error,omitempty"`
	Code      string    `json:"code,omitempty"`
}

func (as *actions) key(id string) string     { return as.db.Root().Key("actions/" + kv.Escape(id)) }
func (as *actions) stopKey(id string) string { return as.db.Root().Key("stops/" + kv.Escape(id)) }

// save also stops the action if someone has asked for that. What it cannot write or read now, it can at the next beat.
func (as *actions) save(a *action) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	record := kv.Encode(as.key(a.id), bind.In[storedAction](as.stateOf(a)), nil)
	_, _ = as.db.Committer().Commit(ctx, kv.Write{Verb: "record action", Name: a.id, Ops: []kv.Op{record}})
	if asked, _, _ := as.db.Reader().Get(ctx, as.stopKey(a.id)); asked.Exists() {
		a.stop(errStopped)
	}
}

func actionOf(e kv.Entry) (api.Action, error) {
	stored, _, err := kv.Decode[storedAction](e)
	a := bind.Out[api.Action](stored)
	a.ID = path.Base(e.Key)
	if a.State == api.ActionRunning && time.Since(a.UpdatedAt) > actionSilence {
		a.State = api.ActionInterrupted
		a.Code = api.Unavailable
		a.Error = "its node has fallen silent; start the action again to do the rest"
	}
	return a, err
}

func (as *actions) own(id string) *action {
	as.mu.Lock()
	defer as.mu.Unlock()
	return as.local[id]
}

func (as *actions) get(ctx context.Context, id string) (api.Action, error) {
	if a := as.own(id); a != nil {
		return as.stateOf(a), nil
	}
	if err := check.Name("ID", id); err != nil {
		return api.Action{}, err
	}
	e, _, err := as.db.Reader().Get(ctx, as.key(id))
	if err == nil && !e.Exists() {
		err = fmt.Errorf("action %q is %w", id, store.ErrNotFound)
	}
	if err != nil {
		return api.Action{}, err
	}
	return actionOf(e)
}

func (as *actions) list(ctx context.Context) ([]api.Action, error) {
	byID := map[string]api.Action{}
	for e, err := range as.db.Reader().Scan(ctx, kv.Prefix(as.key(""))) {
		if err != nil {
			return nil, err
		}
		a, _ := actionOf(e) // a corrupt one is old
		byID[a.ID] = a
	}
	as.mu.Lock()
	local := maps.Clone(as.local)
	as.mu.Unlock()
	for id, a := range local {
		byID[id] = as.stateOf(a)
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b api.Action) int { return cmp.Compare(b.ID, a.ID) }), nil
}

func (as *actions) stop(ctx context.Context, id string) error {
	state, err := as.get(ctx, id)
	if err != nil {
		return err
	}
	if state.State != api.ActionRunning {
		return &api.Error{Code: api.WrongState, Message: fmt.Sprintf("action %q is not running: its state is %s", id, state.State)}
	}
	if a := as.own(id); a != nil {
		a.stop(errStopped)
		return nil
	}
	_, err = as.db.Committer().Commit(ctx, kv.Write{Verb: "stop action", Name: id, Ops: []kv.Op{{Key: as.stopKey(id)}}})
	return err
}

// forgetOld is called for each new record. What it fails to delete, the next call does.
func (as *actions) forgetOld() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	all, _ := as.list(ctx)
	var deletes []kv.Write
	for _, a := range all {
		if isOld(a) {
			deletes = append(deletes, kv.Write{Verb: "forget action", Name: a.ID, Ops: []kv.Op{kv.Delete(as.key(a.ID)), kv.Delete(as.stopKey(a.ID))}})
		}
	}
	_, _ = as.db.Committer().CommitEach(ctx, deletes)
}
