// Package auth knows who a caller is: by an API key, of which etcd has only a hash, or by the session of someone who has signed
// in. It also holds each caller to its allowance. Expiry trusts this node's clock.
package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/store"
)

const (
	tokenPrefix = "tnr_"

	// trustFor is how long what was read of a key or a session is relied on. An open request asks again as often, so a revoked key
	// ends its last request within twice this.
	trustFor = 400 * time.Millisecond
	// maxCached is how many are remembered, after which the memory starts anew.
	maxCached = 10_000
)

// A storedKey is the value of keys/<name>, and part of that of a session.
type storedKey struct {
	Name        string    `json:"name"`
	Hash        string    `json:"hash"`
	Role        string    `json:"role"`
	Queues      []string  `json:"queues,omitempty"`
	Topics      []string  `json:"topics,omitempty"`
	Tenant      string    `json:"tenant,omitempty"`
	Credentials []string  `json:"credentials,omitempty"`
	Rate        float64   `json:"rate,omitempty"`
	MaxWaits    int       `json:"max_waits,omitempty"`
	CreatedAt   time.Time `json:"created_at"`
	CreatedBy   string    `json:"created_by,omitempty"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
}

func (k storedKey) view() api.Key {
	key := bind.Out[api.Key](k)
	key.Scope = api.Scope{Queues: k.Queues, Topics: k.Topics, Tenant: k.Tenant, Credentials: k.Credentials}
	return key
}

func (k storedKey) hasExpired() bool { return !k.ExpiresAt.IsZero() && time.Now().After(k.ExpiresAt) }

// hashOf needs no salt and no stretching, since a token is random.
func hashOf(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

func sameHash(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// Keys knows the callers of one store. It is safe for concurrent use.
type Keys struct {
	db *kv.DB

	mu       sync.Mutex
	local    []storedKey        // tokens that this process alone accepts
	cached   map[string]cached  // by their keys in etcd
	unstored map[string]session // sessions that a full etcd has not taken
}

type cached struct {
	session
	readAt time.Time
}

// NewKeys does not contact etcd.
func NewKeys(db *kv.DB) *Keys {
	return &Keys{db: db, cached: map[string]cached{}, unstored: map[string]session{}}
}

func (ks *Keys) path(name string) string { return ks.db.Root().Key("keys/" + kv.Escape(name)) }

// Accept lets a token in as an admin of some name, in this process and without a limit.
func (ks *Keys) Accept(name, token string) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.local = append(ks.local, storedKey{Name: name, Hash: hashOf(token), Role: string(api.AdminRole), Rate: Unlimited, MaxWaits: Unlimited})
}

// Validate returns what is wrong with an identity.
func Validate(id api.Identity) error {
	err := errors.Join(check.Name("Name", id.Name), check.OptionalName("Tenant", id.Tenant))
	for field, names := range map[string][]string{"Queues": id.Queues, "Topics": id.Topics, "Credentials": id.Credentials} {
		if names != nil {
			err = errors.Join(err, check.Between("the length of "+field, len(names), 1, 100))
		}
		for _, name := range names {
			err = errors.Join(err, check.Name(field, name))
		}
	}
	roles := []api.Role{api.ViewerRole, api.ProducerRole, api.WorkerRole, api.OperatorRole, api.AdminRole, api.CustomerRole}
	switch {
	case !slices.Contains(roles, id.Role):
		return errors.Join(err, check.Invalid(fmt.Errorf("%s is %.40q, and must be one of %q", "Role", id.Role, roles)))
	case id.Role == api.CustomerRole && (id.Tenant == "" || len(id.Queues) > 0):
		return errors.Join(err, check.Refuse("a customer needs a Tenant, and has no Queues"))
	}
	return err
}

// Create returns the key even if it only may have been stored.
func (ks *Keys) Create(ctx context.Context, k api.NewKey, by string) (api.IssuedKey, error) {
	err := errors.Join(Validate(k.Identity), check.AtLeast("Rate", k.Rate, 0), check.AtLeast("MaxWaits", k.MaxWaits, 0))
	stored := bind.In[storedKey](k)
	stored.CreatedAt = time.Now().UTC()
	stored.CreatedBy = by
	if k.Expires != nil {
		err = errors.Join(err, check.AtLeast("Expires", time.Duration(*k.Expires), time.Second))
		stored.ExpiresAt = stored.CreatedAt.Add(time.Duration(*k.Expires))
	}
	if err != nil {
		return api.IssuedKey{}, err
	}

	token := tokenPrefix + hex.EncodeToString([]byte(k.Name)) + "_" + rand.Text() + rand.Text()
	stored.Hash = hashOf(token)
	path := ks.path(k.Name)
	_, err = ks.db.Committer().Commit(ctx, kv.Write{Verb: "create key", Name: k.Name, Guards: []kv.Guard{kv.Absent(path)}, Ops: []kv.Op{kv.Encode(path, stored, nil)}})
	return api.IssuedKey{Key: stored.view(), Token: token}, err
}

// Revoke deletes a key, and so ends the sessions that were begun with it.
func (ks *Keys) Revoke(ctx context.Context, name string) error {
	if err := check.Name("Name", name); err != nil {
		return err
	}
	path := ks.path(name)
	_, err := ks.db.Committer().Commit(ctx, kv.Write{Verb: "revoke key", Name: name, Guards: []kv.Guard{kv.Present(path)}, Ops: []kv.Op{kv.Delete(path)}})
	ks.forget(path)
	return err
}

// List yields them in the order of their names. One that is corrupt has no role.
func (ks *Keys) List(ctx context.Context) iter.Seq2[api.Key, error] {
	return func(yield func(api.Key, error) bool) {
		for e, err := range ks.db.Reader().Scan(ctx, kv.Prefix(ks.path(""))) {
			stored, _, _ := kv.Decode[storedKey](e)
			stored.Name, _ = kv.Name(e.Key, ks.path(""))
			if !yield(stored.view(), err) {
				return
			}
		}
	}
}

var errUnknownKey = &api.Error{Code: api.Unauthenticated, Message: "this key is unknown, or has been revoked or has expired"}

// ByToken returns the holder of a key.
func (ks *Keys) ByToken(ctx context.Context, token string) (Caller, error) {
	var name []byte
	if rest, isKey := strings.CutPrefix(token, tokenPrefix); isKey {
		encoded, _, _ := strings.Cut(rest, "_")
		name, _ = hex.DecodeString(encoded) // such a key is not found
	}
	return ks.callerOf(ctx, string(name), hashOf(token))
}

func (ks *Keys) callerOf(ctx context.Context, name, hash string) (Caller, error) {
	key, err := ks.find(ctx, name, hash)
	if key.Hash == "" {
		return Caller{}, err
	}
	view := key.view()
	isValid := func(ctx context.Context) error {
		_, err := ks.find(ctx, name, hash)
		return err
	}
	return Caller{Identity: view.Identity, Allowance: view.Allowance, hash: hash, isValid: isValid}, err
}

func (ks *Keys) findLocal(hash string) (storedKey, bool) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if i := slices.IndexFunc(ks.local, func(k storedKey) bool { return sameHash(k.Hash, hash) }); i >= 0 {
		return ks.local[i], true
	}
	return storedKey{}, false
}

// find returns the key together with an error, if etcd does not answer and the key was valid when it last did.
func (ks *Keys) find(ctx context.Context, name, hash string) (storedKey, error) {
	if local, isLocal := ks.findLocal(hash); isLocal {
		return local, nil
	}
	if check.Name("", name) != nil {
		return storedKey{}, errUnknownKey
	}
	found, err := ks.read(ctx, ks.path(name), hash)
	if found.Hash == "" {
		return storedKey{}, cmp.Or(err, error(errUnknownKey))
	}
	return found.storedKey, err
}

// read returns a key or a session if it has the hash and has not expired. It remembers only those, so a new key works at once.
func (ks *Keys) read(ctx context.Context, path, hash string) (session, error) {
	ks.mu.Lock()
	known := ks.cached[path]
	ks.mu.Unlock()
	isMeant := func(s session) bool { return sameHash(s.Hash, hash) && !s.hasExpired() }
	if isMeant(known.session) && time.Since(known.readAt) < trustFor {
		return known.session, nil
	}

	began := time.Now()
	e, _, err := ks.db.Reader().Gathered().Get(ctx, path)
	if err != nil && isMeant(known.session) && errors.Is(err, store.ErrUnavailable) {
		return known.session, err
	}
	if err != nil {
		return session{}, err
	}
	found, _, _ := kv.Decode[session](e) // a corrupt one lets nobody in
	if !isMeant(found) {
		if isMeant(known.session) {
			ks.forget(path)
		}
		return session{}, nil
	}

	ks.mu.Lock()
	defer ks.mu.Unlock()
	if len(ks.cached) >= maxCached {
		clear(ks.cached)
	}
	ks.cached[path] = cached{session: found, readAt: began}
	return found, nil
}

func (ks *Keys) forget(path string) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	delete(ks.cached, path)
	delete(ks.unstored, path)
}
