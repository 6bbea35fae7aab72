package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/openapi"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

const (
	maxBody      = 1 << 20
	bodyTimeout  = 10 * time.Second
	maxPoll      = 50 * time.Second
	maxPage      = 1000
	maxPageBytes = 4 << 20
)

// A route is one operation. One that writes is a POST with a JSON body, and any
// other a GET with a query. Names are never in the path, where "." and "/" would not
// stay text.
type route struct {
	write bool
	serve func(http.ResponseWriter, *http.Request) error

	// These describe it.
	keys    []string // of its query
	in, out reflect.Type
}

func read[Out any](f func(context.Context, query) (Out, error), keys ...string) route {
	return route{keys: keys, out: reflect.TypeFor[Out](), serve: func(w http.ResponseWriter, r *http.Request) error {
		q, err := parseQuery(r, keys)
		if err != nil {
			return err
		}
		out, err := f(r.Context(), q)
		return reply(w, out, err)
	}}
}

// longPoll is a read that first waits, for no longer than its query's timeout. The answer is that of
// the wait only if retention has deleted the record since.
func longPoll[Out any](wait, get func(context.Context, query) (Out, error), keys ...string) route {
	return read(func(ctx context.Context, q query) (Out, error) {
		waiting, cancel := context.WithTimeout(ctx, q.timeout)
		defer cancel()
		ended, notEnded := wait(waiting, q)
		out, err := get(ctx, q) // which says how things stand, or meets the same error
		if notEnded == nil && errors.Is(err, store.ErrNotFound) {
			return ended, nil
		}
		return out, err
	}, append(keys, "timeout")...)
}

// A page is part of a listing.
type page struct {
	Items []json.RawMessage `json:"items"`
	More  bool              `json:"more"`
}

// list is a read that yields. Its query's offset and limit choose the page, which ends
// sooner if it is large.
func list[T any](f func(context.Context, query) iter.Seq2[T, error], keys ...string) route {
	r := read(func(ctx context.Context, q query) (page, error) {
		p := page{Items: []json.RawMessage{}}
		skip := q.offset
		size := 0
		for item, err := range f(ctx, q) {
			p.More = len(p.Items) == q.limit || size > maxPageBytes
			if err != nil || p.More {
				return p, err
			}
			skip--
			if skip < 0 {
				data, err := wire.Marshal(item, "")
				p.Items = append(p.Items, data)
				size += len(data)
				if err != nil {
					return p, refusal{code: http.StatusInternalServerError, error: err}
				}
			}
		}
		return p, nil
	}, append(keys, "limit", "offset")...)
	r.out = reflect.TypeFor[struct {
		Items []T  `json:"items"`
		More  bool `json:"more"`
	}]()
	return r
}

// listOf is a list that is read whole.
func listOf[T any](f func(context.Context) ([]T, error)) route {
	return list(func(ctx context.Context, _ query) iter.Seq2[T, error] { return each(f(ctx)) })
}

// each yields the items, or else the error.
func each[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// where yields the items that are wanted, and any error.
func where[T any](items iter.Seq2[T, error], wanted func(T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if (err != nil || wanted(item)) && !yield(item, err) {
				return
			}
		}
	}
}

func write[In, Out any](f func(context.Context, In) (Out, error)) route {
	return route{write: true, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](), serve: func(w http.ResponseWriter, r *http.Request) error {
		var in In
		if err := decode(w, r, &in); err != nil {
			return err
		}
		out, err := f(r.Context(), in)
		if errors.Is(err, store.ErrUnknown) {
			// It has the generated id to try again with, or the secret that may be in force.
			unknown, _ := wire.Marshal(out, "") // without it, the error still says what happened
			return send(w, statusOf(err), failure{Error: err.Error(), Unknown: unknown})
		}
		return reply(w, out, err)
	}}
}

// act is a write with nothing to say.
func act[In any](f func(context.Context, In) error) route {
	return write(func(ctx context.Context, in In) (struct{}, error) { return struct{}{}, f(ctx, in) })
}

func decode[T any](w http.ResponseWriter, r *http.Request, into *T) error {
	// Not every ResponseWriter has deadlines.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("the body is %w: the limit is %d bytes", store.ErrTooLarge, maxBody)
	} else if err != nil {
		return check.Invalid(fmt.Errorf("the body: %w", err))
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
	if err := lossless.UnmarshalStrict(body, into); err != nil {
		return explainBody(err)
	}
	if !json.Valid(body) {
		return check.Refuse("the body has more after its JSON")
	}
	return nil
}

// explainBody words the failure to decode a request's body.
func explainBody(err error) error {
	if errors.Is(err, store.ErrInvalid) {
		return err // a field has refused its value, and says why
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if text, ok := reflect.TypeAssert[openapi.Text](reflect.New(wrong.Type)); ok {
			field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:] // the rest of the path has Go's names in it
			err = fmt.Errorf("%s must be a string: %s", field, text.Syntax())
		}
	}
	return check.Invalid(fmt.Errorf("the body is not the JSON that this route takes: %w", err))
}

func reply[T any](w http.ResponseWriter, value T, err error) error {
	if err != nil {
		return err
	}
	return send(w, http.StatusOK, value)
}

func send[T any](w http.ResponseWriter, code int, value T) error {
	body, err := wire.Marshal(value, "")
	if err != nil {
		return refusal{code: http.StatusInternalServerError, error: err}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(body) // the client has gone
	return nil
}

// A refusal is an error with a status of its own.
type refusal struct {
	code int
	error
}

// A failure is the answer to any request that has failed.
type failure struct {
	Error string `json:"error"`
	// Unknown is what the answer would have been, if the write may have been applied.
	Unknown json.RawMessage `json:"unknown,omitempty"`
	// Receipts says which jobs were stored before the failure.
	Receipts []wire.Receipt `json:"receipts,omitempty"`
}

// A partWay is the error of a write of many jobs.
type partWay struct {
	error
	receipts []wire.Receipt
}

func (p partWay) Unwrap() error { return p.error }

func fail(w http.ResponseWriter, err error) {
	part, _ := errors.AsType[partWay](err)
	_ = send(w, statusOf(err), failure{Error: err.Error(), Receipts: part.receipts}) // strings can always be written
}

func statusOf(err error) int {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch refused, ok := errors.AsType[refusal](err); {
	case ok:
		return refused.code
	case is(store.ErrUnknown, store.ErrUnavailable, store.ErrClosed, context.Canceled, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	case is(store.ErrNotFound):
		return http.StatusNotFound
	case is(store.ErrExists, store.ErrConflict, scheduler.ErrState, scheduler.ErrIDTaken, scheduler.ErrBatchClosed, scheduler.ErrCalendarInUse, webhook.ErrInUse):
		return http.StatusConflict
	case is(store.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case is(scheduler.ErrQueueFull, webhook.ErrTopicFull):
		return http.StatusTooManyRequests
	case is(store.ErrNoSpace):
		return http.StatusInsufficientStorage
	case is(store.ErrInvalid):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}
