package service

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/audit"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
)

// A visit is one request that has been let in.
type visit struct {
	auth.Caller
	service *Service
	// change is its audit entry. An action that outlives the request takes it.
	change *audit.Change
	stream func(api.Tail) error
	owners map[string]string // the tenant of each topic that has been looked up
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

// pass is the one door. It reads a request into in, holds its caller to its role, scope and allowance, calls do, and sees to the audit trail.
func (s *Service) pass(ctx context.Context, route api.Route, r Request, in reflect.Value, do func(context.Context) error) error {
	v := &visit{Caller: r.Caller, service: s, stream: r.Stream}
	rule := rules[route.Name]
	done, err := s.meter.Admit(v.Caller, rule.waits)
	if err == nil {
		defer done()
		err = v.admit(payload.WithoutBlobs(ctx), route, rule, r, in)
	}
	isAudited := route.Write && !rule.ordinary && v.Role != api.ProducerRole
	if err != nil {
		if code := api.CodeOf(err); isAudited || code == api.Forbidden || code == api.Busy {
			s.trail.Refuse(v.entry(route, in), err)
		}
		return err
	}

	ctx, stop := v.WhileValid(context.WithValue(ctx, visitKey{}, v))
	defer stop()
	if v.Role == api.ViewerRole {
		ctx = payload.WithoutBlobs(ctx)
	}
	switch {
	case isAudited && (route.Slow || rule.commitsNothing):
		v.change, err = s.trail.BeginAhead(ctx, v.entry(route, in))
	case isAudited:
		ctx, v.change = s.trail.Begin(ctx, v.entry(route, in))
	}
	if err == nil {
		err = do(ctx)
	}
	if revoked := context.Cause(ctx); api.CodeOf(revoked) == api.Unauthenticated && !route.Write {
		err = revoked
	}
	switch {
	case v.change != nil:
		v.change.End(0, err)
	case api.CodeOf(err) == api.Forbidden:
		s.trail.Refuse(v.entry(route, in), err)
	}
	return err
}

func (v *visit) admit(ctx context.Context, route api.Route, rule rule, r Request, in reflect.Value) error {
	if err := v.checkRole(route, rule); err != nil && route.Large && r.Review == nil {
		return err // before a large body is read
	}
	unreadable := r.Decode(in)
	if r.Review != nil {
		decoded := in
		if unreadable != nil {
			decoded = reflect.Value{}
		}
		if err := r.Review(&v.Caller, decoded); err != nil {
			return err
		}
	}
	if err := cmp.Or(v.checkRole(route, rule), unreadable); err != nil || v.IsWhole() {
		return err
	}
	if rule.isAboutAll {
		return forbid(fmt.Sprintf("this is about everything, and %q has a scope", v.Name))
	}
	return rule.confine(v, ctx, request{value: in})
}

func (v *visit) checkRole(route api.Route, rule rule) error {
	switch {
	case v.Grant != nil && v.Grant.Route != route.Name:
		return forbid("this token is only for " + v.Grant.Route)
	case !rule.exists() || v.Role != api.AdminRole && !slices.Contains(rule.roles, v.Role):
		return forbid(fmt.Sprintf("%q has the role %s, which may not use %s", v.Name, v.Role, route.Name))
	case route.Write && v.ReadOnly:
		return forbid("this dashboard is read-only")
	}
	return nil
}

func forbid(why string) error { return &api.Error{Code: api.Forbidden, Message: why} }

const (
	maxDetail  = 100
	maxDetails = 1000
)

// entry describes a request for the audit trail. Of its fields it has only names, numbers and switches.
func (v *visit) entry(route api.Route, in reflect.Value) api.AuditEntry {
	e := api.AuditEntry{Actor: v.Name, Role: v.Role, From: v.From, Operation: route.Name}
	var details []string
	for _, f := range field.In(in) {
		isContent := f.Shape == field.TakesSecret || f.Shape == field.TakesJSON || f.Shape == field.TakesJob || f.Shape == field.TakesHeaders ||
			f.Declared.Tag.Get("private") != ""
		value := ""
		if !isContent {
			value = f.Get()
		}
		switch {
		case f.Key == "queue":
			e.Queue = fmt.Sprintf("%.*s", check.MaxName, cmp.Or(value, scheduler.DefaultQueue))
		case e.Record == "" && (f.Key == "id" || f.Key == "name"):
			e.Record = fmt.Sprintf("%.*s", check.MaxName, value)
		case value != "" && strings.HasSuffix(f.Key, "url"):
			details = append(details, fmt.Sprintf("%s=%.*s", f.Key, maxDetail, mask.URL(value, mask.ForFile)))
		case value != "":
			details = append(details, fmt.Sprintf("%s=%.*s", f.Key, maxDetail, value))
		}
	}
	e.Details = fmt.Sprintf("%.*s", maxDetails, strings.Join(details, " "))
	return e
}

// mayUse leaves out what the caller's role forbids, and what its scope does whatever the request names.
func (v *visit) mayUse(e Endpoint) bool {
	rule := rules[e.Name]
	if v.checkRole(e.Route, rule) != nil {
		return false
	}
	return v.IsWhole() || !rule.isAboutAll
}
