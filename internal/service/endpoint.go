package service

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"encoding/json"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/auth"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/store"
)

// An Endpoint is an operation, with its types left open so that a front end can treat all alike.
type Endpoint struct {
	api.Route
	In, Out reflect.Type
	// Call carries out a request, and returns the answer as JSON.
	Call func(context.Context, Request) ([]byte, error)
}

// A Request is what a front end has of one.
type Request struct {
	Caller auth.Caller
	// Decode reads it into a value that can be set.
	Decode func(into reflect.Value) error
	// Review, if it is set, sees that value, which is zero if it could not be read. It can refuse the request, or say who its caller is.
	Review func(caller *auth.Caller, decoded reflect.Value) error
	// Stream, if it is set, takes each answer of a route that streams, until it fails. An empty one shows that the stream is alive.
	Stream func(api.Tail) error
}

// ReviewAlone calls Review for a request that has nothing to decode.
func (r *Request) ReviewAlone() error {
	if r.Review == nil {
		return nil
	}
	return r.Review(&r.Caller, reflect.Value{})
}

// Endpoints returns all the operations.
func (s *Service) Endpoints() []Endpoint { return s.endpoints }

// handle gives an operation its code. Every request passes through [Service.pass] on its way there.
func handle[In, Out any](s *Service, op api.Operation[In, Out], do func(context.Context, In) (Out, error)) {
	call := func(ctx context.Context, r Request) ([]byte, error) {
		var in In
		var out Out
		err := s.pass(ctx, op.Route, r, reflect.ValueOf(&in).Elem(), func(ctx context.Context) (err error) {
			out, err = do(ctx, in)
			if visitOf(ctx).Role == api.ViewerRole {
				out = field.WithoutPrivate(out)
			}
			return err
		})
		s.db.Process().Telemetry.Requested(ctx, string(api.CodeOf(err)))
		if errors.Is(err, store.ErrUnknown) {
			// The answer has the generated id to try again with, or the secret that may be in force.
			failure := api.ErrorOf(err)
			failure.Unknown, _ = show.JSON(out, "") // without it, the error still says what happened
			return nil, failure
		}
		if err != nil {
			return nil, err
		}
		return show.JSON(out, "")
	}
	s.endpoints = append(s.endpoints, Endpoint{Route: op.Route, In: reflect.TypeFor[In](), Out: reflect.TypeFor[Out](), Call: call})
}

// Call carries out an operation for a front end that is in Go. With [store.ErrUnknown], the error has the answer.
func Call[In, Out any](ctx context.Context, s *Service, c auth.Caller, op api.Operation[In, Out], in In) (out Out, _ error) {
	decode := func(into reflect.Value) error {
		into.Set(reflect.ValueOf(in))
		return nil
	}
	i := slices.IndexFunc(s.endpoints, func(e Endpoint) bool { return e.Name == op.Name })
	answer, err := s.endpoints[i].Call(ctx, Request{Caller: c, Decode: decode})
	if err == nil {
		err = json.Unmarshal(answer, &out)
	}
	return out, err
}

// act is [handle] for an operation with nothing to say.
func act[In any](s *Service, op api.Operation[In, api.Nothing], do func(context.Context, In) error) {
	handle(s, op, func(ctx context.Context, in In) (api.Nothing, error) { return api.Nothing{}, do(ctx, in) })
}

// actOn is [act] for a method of whatever the request names.
func actOn[In, Ref any](s *Service, op api.Operation[In, api.Nothing], find func(In) Ref, do func(Ref, context.Context) error) {
	act(s, op, func(ctx context.Context, in In) error { return do(find(in), ctx) })
}

const (
	defaultPage  = 50
	maxPageBytes = 4 << 20
	maxListBytes = 128 << 20
)

// list is [handle] for a listing, of which it takes the page that the request asks for.
func list[In, Item any, P api.Paged[In]](s *Service, op api.Listing[In, Item], items func(context.Context, In) iter.Seq2[Item, error]) {
	handle(s, op.Operation, func(ctx context.Context, in In) (api.Page[Item], error) {
		ctx = payload.WithoutBlobs(ctx)
		paging := *P(&in).Page()
		page := api.Page[Item]{Items: []Item{}}
		mostItems := cmp.Or(paging.Limit, defaultPage)
		mostBytes := maxPageBytes
		if paging.All {
			mostItems = math.MaxInt
			mostBytes = maxListBytes
		}
		size := 0
		for item, err := range inScope(ctx, items(ctx, in)) {
			page.More = len(page.Items) == mostItems || size > mostBytes
			if err != nil || page.More {
				return page, err
			}
			if paging.Offset > 0 {
				paging.Offset--
				continue
			}
			data, _ := show.JSON(item, "") // the page then fails as a whole
			size += len(data)
			page.Items = append(page.Items, item)
		}
		return page, nil
	})
}

// listAll is [list] for items that are read all at once.
func listAll[In, Item any, P api.Paged[In]](s *Service, op api.Listing[In, Item], items func(context.Context, In) ([]Item, error)) {
	list[In, Item, P](s, op, func(ctx context.Context, in In) iter.Seq2[Item, error] { return seq.Of(items(ctx, in)) })
}

// views converts the values of a listing. It keeps one that is only corrupt, whose view says so.
func views[From, To any](values iter.Seq2[From, error], view func(From, error) To) iter.Seq2[To, error] {
	return func(yield func(To, error) bool) {
		for value, err := range values {
			to := view(value, err)
			if errors.Is(err, store.ErrCorrupt) {
				err = nil
			}
			if !yield(to, err) {
				return
			}
		}
	}
}

// allOf converts values whose fields all have their partners.
func allOf[To, From any](values []From, err error) ([]To, error) { return bind.Out[[]To](values), err }

func problem(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// isAmong takes no choice for every choice.
func isAmong[T comparable](value T, chosen []T) bool {
	return len(chosen) == 0 || slices.Contains(chosen, value)
}

// unlessAbsent returns nil for the error of something that is missing or corrupt, and so can be stored anew.
func unlessAbsent(err error) error {
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrCorrupt) {
		return nil
	}
	return err
}

const (
	defaultWait = 20 * time.Second
	maxWait     = 50 * time.Second
	// outageCheck is how often a wait makes sure that etcd answers.
	outageCheck = 2 * time.Second
)

func timeoutOf(w api.Waiting) (time.Duration, error) {
	timeout := time.Duration(*cmp.Or(w.Timeout, new(api.Duration(defaultWait))))
	return timeout, check.Between("Timeout", timeout, 0, maxWait)
}

// longPoll waits for an end, and then reads. The answer is that of the wait only if retention has deleted the record since.
func longPoll[Out any](ctx context.Context, s *Service, w api.Waiting, wait, get func(context.Context) (Out, error)) (out Out, _ error) {
	timeout, err := timeoutOf(w)
	if err != nil {
		return out, err
	}
	waiting, stop := context.WithTimeout(ctx, timeout)
	var outage error
	var checking sync.WaitGroup
	checking.Go(func() {
		for outage == nil && backoff.Sleep(waiting, outageCheck) {
			if err := s.Store.Check(waiting); waiting.Err() == nil {
				outage = err
			}
		}
		stop()
	})
	ended, notEnded := wait(waiting)
	stop()
	checking.Wait()
	if notEnded != nil && outage != nil {
		return out, outage
	}
	out, err = get(ctx) // which says how things stand, or meets the same error
	if notEnded == nil && errors.Is(err, store.ErrNotFound) {
		return ended, nil
	}
	return out, err
}
