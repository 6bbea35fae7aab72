package service

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/jobs/schema"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/store"
)

// trimEvery is how often old audit entries and sessions are deleted.
const trimEvery = time.Hour

func (s *Service) addAccess() {
	handle(s, api.KeysCreate, func(ctx context.Context, k api.NewKey) (api.IssuedKey, error) {
		return s.keys.Create(ctx, k, visitOf(ctx).Name)
	})
	list(s, api.KeysList, func(ctx context.Context, _ api.Paging) iter.Seq2[api.Key, error] { return s.keys.List(ctx) })
	act(s, api.KeysRevoke, func(ctx context.Context, n api.Named) error { return s.keys.Revoke(ctx, n.Name) })
	list(s, api.AuditList, s.trail.List)
}

// Keys says who the holder of a key or a session is.
func (s *Service) Keys() *auth.Keys { return s.keys }

// IsGrant reports whether a token is for one job, and so is no API key.
func IsGrant(token string) bool {
	return strings.HasPrefix(token, auth.GrantPrefix) || strings.HasPrefix(token, schema.HandoffPrefix)
}

// ByGrant returns the holder of such a token.
func (s *Service) ByGrant(ctx context.Context, token string) (auth.Caller, error) {
	if !strings.HasPrefix(token, schema.HandoffPrefix) {
		return s.keys.ByGrant(ctx, token)
	}
	_, _, err := kv.Reveal(s.Jobs).FindHandoff(ctx, token)
	if errors.Is(err, store.ErrNotFound) {
		err = &api.Error{Code: api.Unauthenticated, Message: err.Error()}
	}
	if err != nil {
		return auth.Caller{}, err
	}
	return auth.Grant{Route: api.JobsFinish.Name, Token: token}.Caller("a job's token", token), nil
}

// Refuse records a request that a front end has turned away.
func (s *Service) Refuse(ctx context.Context, c auth.Caller, operation string, why error) {
	s.db.Process().Telemetry.Requested(ctx, string(api.CodeOf(why)))
	s.trail.Refuse(api.AuditEntry{Actor: c.Name, Role: c.Role, From: c.From, Operation: fmt.Sprintf("%.*s", maxDetail, operation)}, why)
}

// SignIn begins a session for someone whom a front end has identified, and returns its token.
func (s *Service) SignIn(ctx context.Context, c auth.Caller) (token string, err error) {
	done, err := s.meter.Admit(auth.Caller{Identity: api.Identity{Name: "signing in as " + c.Name}, Allowance: api.Allowance{Rate: signInsPerSecond}}, false)
	if err != nil {
		return "", err
	}
	defer done()
	ctx, change := s.trail.Begin(ctx, api.AuditEntry{Actor: c.Name, Role: c.Role, From: c.From, Operation: "sign-in"})
	token, err = s.keys.SignIn(ctx, c)
	change.End(0, err)
	return token, err
}

// signInsPerSecond keeps the holder of any key from filling etcd with sessions at once.
const signInsPerSecond = 5

// SignOut ends one.
func (s *Service) SignOut(ctx context.Context, c auth.Caller, token string) error {
	ctx, change := s.trail.Begin(ctx, api.AuditEntry{Actor: c.Name, Role: c.Role, From: c.From, Operation: "sign-out"})
	err := s.keys.SignOut(ctx, token)
	change.End(0, err)
	return err
}

// tender returns the duty that looks after the audit trail and the sessions. The first trim waits a little, so a node that only
// starts with a wrong clock deletes nothing.
func (s *Service) tender() func(context.Context) error {
	nextTrim := time.Now().Add(trimEvery / 6)
	return func(ctx context.Context) error {
		if time.Now().Before(nextTrim) && !s.trail.HasGrown() {
			return s.trail.Flush(ctx)
		}
		nextTrim = time.Now().Add(trimEvery)
		return errors.Join(s.trail.Trim(ctx), s.keys.Trim(ctx))
	}
}

// lastAct names the people of the house only to their own.
func (s *Service) lastAct(ctx context.Context, group, queue, record string, incarnation int64) (*api.Act, error) {
	if v := visitOf(ctx); v.Tenant != "" || v.Role == api.ProducerRole {
		return nil, nil
	}
	return s.trail.LastAct(ctx, group, queue, record, incarnation)
}
