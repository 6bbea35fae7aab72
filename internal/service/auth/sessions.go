package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

const (
	// SessionLife is for how long someone stays signed in.
	SessionLife = 12 * time.Hour
	maxUnstored = 100
)

// A session is the value of sessions/<hash>. One that was begun with a key names that, and has its rights for as long as it works.
type session struct {
	storedKey
	KeyHash string `json:"key_hash,omitempty"`
	// Grant is set only for a token that follows a job, or is for the portal: see grants.go.
	Grant *Grant `json:"grant,omitempty"`
}

var errNoSession = &api.Error{Code: api.Unauthenticated, Message: "your session has ended: sign in again"}

func (ks *Keys) sessionPath(hash string) string { return ks.db.Root().Key("sessions/" + hash) }

// SignIn begins a session, and returns its token. On a full etcd only this node knows it, which is enough for a purge.
func (ks *Keys) SignIn(ctx context.Context, c Caller) (token string, _ error) {
	token = rand.Text() + rand.Text()
	s := session{storedKey: bind.In[storedKey](c.Identity), KeyHash: c.hash}
	s.Hash = hashOf(token)
	s.CreatedAt = time.Now().UTC()
	s.ExpiresAt = s.CreatedAt.Add(SessionLife)
	path := ks.sessionPath(s.Hash)
	_, err := ks.db.Committer().Commit(ctx, kv.Write{Verb: "sign in", Name: c.Name, Ops: []kv.Op{kv.Encode(path, s, nil)}})
	if !errors.Is(err, store.ErrNoSpace) {
		return token, err
	}

	ks.mu.Lock()
	defer ks.mu.Unlock()
	if len(ks.unstored) >= maxUnstored {
		clear(ks.unstored)
	}
	ks.unstored[path] = s
	return token, nil
}

// SignOut ends one.
func (ks *Keys) SignOut(ctx context.Context, token string) error {
	path := ks.sessionPath(hashOf(token))
	_, err := ks.db.Committer().Commit(ctx, kv.Write{Verb: "sign out", Ops: []kv.Op{kv.Delete(path)}})
	ks.forget(path)
	return err
}

// BySession returns whoever has signed in.
func (ks *Keys) BySession(ctx context.Context, token string) (c Caller, err error) {
	hash := hashOf(token)
	path := ks.sessionPath(hash)
	ks.mu.Lock()
	s, isUnstored := ks.unstored[path]
	ks.mu.Unlock()
	if !isUnstored || s.hasExpired() {
		s, err = ks.read(ctx, path, hash)
	}
	switch {
	case err != nil:
		return c, err
	case s.Hash == "":
		return c, errNoSession
	case s.KeyHash != "":
		c, err = ks.callerOf(ctx, s.Name, s.KeyHash)
	default:
		c.Identity = s.view().Identity
	}
	c.SignedIn = true
	c.isValid = func(ctx context.Context) error {
		_, err := ks.BySession(ctx, token)
		return err
	}
	return c, err
}

// Trim deletes the sessions that have expired.
func (ks *Keys) Trim(ctx context.Context) error {
	var deletes []kv.Write
	for e, err := range ks.db.Reader().Scan(ctx, kv.Prefix(ks.sessionPath(""))) {
		if err != nil {
			return err
		}
		if s, _, corrupt := kv.Decode[session](e); corrupt != nil || s.hasExpired() {
			deletes = append(deletes, kv.Write{Verb: "end session", Ops: []kv.Op{kv.Delete(e.Key)}})
		}
	}
	_, err := ks.db.Committer().CommitEach(ctx, deletes)
	return err
}
