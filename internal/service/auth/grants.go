package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/kv"
)

// A Grant is the use of one operation, on one job. Its holder has a token, and no key.
type Grant struct {
	Route  string `json:"route"`
	Queue  string `json:"queue"`
	ID     string `json:"id"`
	Tenant string `json:"tenant,omitempty"`
	// Topic and its Incarnation are set in place of the job, for the portal: see portal.go.
	Topic       string `json:"topic,omitempty"`
	Incarnation int64  `json:"incarnation,omitempty"`
	// Token is that of a job which is to be finished. It is never stored.
	Token string `json:"-"`
}

// Caller returns its holder, whom the token tells from others. A page needs few requests.
func (g Grant) Caller(name, token string) Caller {
	return Caller{
		Identity:  api.Identity{Name: name, Role: api.ProducerRole},
		Allowance: api.Allowance{Rate: 50, MaxWaits: 16},
		Grant:     &g,
		hash:      hashOf(token),
	}
}

// GrantPrefix starts each token of [Keys.Grant].
const GrantPrefix = "tnt_"

// grantPath starts with the expiry, so that one delete takes all those that have expired.
func (ks *Keys) grantPath(expires int64, hash string) string {
	return ks.db.Root().Key(fmt.Sprintf("grants/%012d/%s", expires, hash))
}

// Grant returns a token, which works until its time or until the issuer's key is revoked.
func (ks *Keys) Grant(ctx context.Context, issuer Caller, g Grant, expires time.Time) (token string, _ error) {
	if _, isLocal := ks.findLocal(issuer.hash); isLocal {
		issuer.hash = "" // nothing can revoke that, and other nodes do not know it
	}
	token, put := ks.newGrant(issuer, g, expires)
	_, err := ks.db.Committer().Commit(ctx, put, ks.trimGrants())
	return token, err
}

func (ks *Keys) newGrant(issuer Caller, g Grant, expires time.Time) (token string, put kv.Write) {
	token = GrantPrefix + strconv.FormatInt(expires.Unix(), 10) + "_" + rand.Text() + rand.Text()
	s := session{storedKey: storedKey{Name: issuer.Name, Hash: hashOf(token), CreatedAt: time.Now().UTC(), ExpiresAt: expires}, KeyHash: issuer.hash, Grant: &g}
	return token, kv.Write{Verb: "make a token for", Name: cmp.Or(g.ID, g.Tenant), Ops: []kv.Op{kv.Encode(ks.grantPath(expires.Unix(), s.Hash), s, nil)}}
}

func (ks *Keys) trimGrants() kv.Write {
	expired := kv.Span{Key: ks.grantPath(0, ""), End: ks.grantPath(time.Now().Add(-time.Minute).Unix(), "")}
	return kv.Write{Verb: "delete expired tokens", Ops: []kv.Op{kv.DeleteSpan(expired)}}
}

var errNoGrant = &api.Error{Code: api.Unauthenticated, Message: "this token is unknown, or has expired, or the key that made it has been revoked"}

// findGrant returns a token's key in etcd, and its value.
func (ks *Keys) findGrant(ctx context.Context, token string) (path string, _ session, _ error) {
	number, _, _ := strings.Cut(strings.TrimPrefix(token, GrantPrefix), "_")
	expires, _ := strconv.ParseInt(number, 10, 64) // such a token is not found
	hash := hashOf(token)
	path = ks.grantPath(expires, hash)
	s, err := ks.read(ctx, path, hash)
	if err == nil && s.KeyHash != "" {
		_, err = ks.find(ctx, s.Name, s.KeyHash)
	}
	if err == nil && s.Grant == nil || api.CodeOf(err) == api.Unauthenticated {
		err = errNoGrant
	}
	return path, s, err
}

// ByGrant returns the holder of such a token.
func (ks *Keys) ByGrant(ctx context.Context, token string) (Caller, error) {
	_, s, err := ks.findGrant(ctx, token)
	if err != nil {
		return Caller{}, err
	}
	c := s.Grant.Caller("a token of "+s.Name, token)
	c.isValid = func(ctx context.Context) error {
		_, err := ks.ByGrant(ctx, token)
		return err
	}
	return c, nil
}
