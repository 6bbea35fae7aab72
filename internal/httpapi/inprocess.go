package httpapi

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
)

// InProcess lets a client call a handler without a network.
func InProcess(handler http.Handler) http.RoundTripper { return inProcess{handler: handler} }

type inProcess struct{ handler http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	a := &answer{header: http.Header{}}
	p.handler.ServeHTTP(a, r)
	return &http.Response{StatusCode: cmp.Or(a.status, http.StatusOK), Header: a.header, Body: io.NopCloser(&a.Buffer), Request: r}, nil
}

// An answer is an [http.ResponseWriter] in memory.
type answer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *answer) Header() http.Header { return a.header }

func (a *answer) WriteHeader(status int) { a.status = status }
