// Package httpapi is the service's operations over HTTP. It has no rules of its own.
package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/search"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/telemetry"
)

// Prefix is how the path of each operation begins.
const Prefix = "/api/"

// These bound the reading of a request's body.
const (
	bodyTimeout      = 10 * time.Second
	largeBodyTimeout = time.Minute
)

// Admit says who is asking, or refuses the request. It is asked about every request, even one for a route that does not exist.
// It leaves the decoding to this package.
type Admit func(r *http.Request, route api.Route) (service.Request, error)

// A front is the routes of one service.
type front struct {
	admit  Admit
	routes map[string]api.Route
}

// New returns the handler of the paths under [Prefix].
func New(s *service.Service, admit Admit) http.Handler {
	f := front{admit: admit, routes: map[string]api.Route{documentRoute.Name: documentRoute}}
	mux := http.NewServeMux()
	router := humago.NewAdapter(mux, strings.TrimSuffix(Prefix, "/"))
	for _, e := range s.Endpoints() {
		f.routes[e.Name] = e.Route
		router.Handle(operationOf(e.Route), func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			allowAnyPage(w, r, e.Route)
			if e.Streams && strings.Contains(r.Header.Get("Accept"), eventStream) {
				f.serveEvents(w, r, e)
				return
			}
			f.serve(w, r, e.Route, func(admitted service.Request) ([]byte, error) { return call(w, r, e, admitted) })
		})
	}

	document := sync.OnceValues(func() ([]byte, error) { return describe(s.Endpoints()) })
	mux.HandleFunc("GET "+Prefix+documentRoute.Name, func(w http.ResponseWriter, r *http.Request) {
		f.serve(w, r, documentRoute, func(admitted service.Request) ([]byte, error) {
			if err := admitted.ReviewAlone(); err != nil {
				return nil, err
			}
			return document()
		})
	})
	mux.HandleFunc("/", f.refuse)
	return mux
}

func (f front) serve(w http.ResponseWriter, r *http.Request, route api.Route, answer func(service.Request) ([]byte, error)) {
	var body []byte
	admitted, err := f.admit(r, route)
	if err == nil {
		body, err = answer(admitted)
	}
	if err != nil {
		api.ErrorOf(err).ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // the client has gone
}

// refuse answers a request with the wrong path or method.
func (f front) refuse(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, Prefix)
	route, known := f.routes[name]
	route.Name = name
	f.serve(w, r, route, func(admitted service.Request) ([]byte, error) {
		if err := admitted.ReviewAlone(); err != nil {
			return nil, err
		}
		if known {
			w.Header().Set("Allow", route.Method())
			return nil, &api.Error{Code: api.MethodNotAllowed, Message: "this route takes " + route.Method()}
		}
		names := slices.Sorted(maps.Keys(f.routes))
		advice := cmp.Or(search.Suggest(name, names), "; those under api/ are "+strings.Join(names, ", "))
		return nil, &api.Error{Code: api.NotFound, Message: "no such route" + advice}
	})
}

func call(w http.ResponseWriter, r *http.Request, e service.Endpoint, admitted service.Request) ([]byte, error) {
	var unreadable error
	admitted.Decode = func(into reflect.Value) error {
		if e.Write {
			unreadable = readBody(w, r, e.Route, into)
		} else {
			unreadable = field.ReadQuery(r.URL.RawQuery, into)
		}
		if last := r.Header.Get(lastEventHeader); unreadable == nil && admitted.Stream != nil && last != "" {
			unreadable = resumeAfter(last, into)
		}
		return unreadable
	}
	body, err := e.Call(telemetry.Extract(r.Context(), r.Header), admitted)
	if err != nil && unreadable == nil {
		return nil, field.Rename(err, e.In, field.Naming(r.Header.Get(field.NamingHeader)))
	}
	return body, err
}

func readBody(w http.ResponseWriter, r *http.Request, route api.Route, into reflect.Value) error {
	limit := int64(api.MaxBody)
	patience := bodyTimeout
	if route.Large {
		limit = api.MaxLargeBody
		patience = largeBodyTimeout
	}
	tooLarge := &api.Error{Code: api.TooLarge, Message: fmt.Sprintf("the body is too large: the limit is %d bytes", limit)}
	if r.ContentLength > limit {
		return tooLarge
	}

	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(patience)) // not every ResponseWriter has deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, exceeds := errors.AsType[*http.MaxBytesError](err); exceeds {
		return tooLarge
	}
	if err != nil {
		return &api.Error{Code: api.Invalid, Message: "the body: " + err.Error()}
	}
	_ = connection.SetReadDeadline(time.Time{})
	return field.Decode(body, into)
}
