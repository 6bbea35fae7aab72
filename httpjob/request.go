package httpjob

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/runner"
	"github.com/tenure/tenure/scheduler"
)

// Kind is the kind of job.
var Kind = scheduler.NewKind[Request]("tenure.http")

// A Request is a job's arguments. They are stored as they are, so name a [Credential] instead of putting a secret here.
type Request struct {
	URL string `json:"url"`
	// Method is POST by default.
	Method  string  `json:"method,omitempty"`
	Headers Headers `json:"headers,omitempty"`
	// Body is JSON, and is sent as such. But a JSON string is sent as the text in it.
	Body json.RawMessage `json:"body,omitempty"`
	// Credential is the name of one in [Config.Credentials].
	Credential string `json:"credential,omitempty"`
}

// Headers has a value for each name.
type Headers map[string]string

// A Result is what a job that has succeeded stores.
type Result struct {
	Status int `json:"status"`
	// Body is the first 4 KiB of the reply, as text.
	Body string `json:"body"`
}

// Validate returns what is wrong with the request itself. A job with such a request fails for good.
func (r Request) Validate() error {
	_, err := r.build(context.Background())
	return err
}

func (r Request) build(ctx context.Context) (*http.Request, error) {
	target, err := parseURL("url", r.URL)
	if err != nil {
		return nil, err
	}
	body := []byte(r.Body)
	contentType := "application/json"
	var text string
	if json.Unmarshal(body, &text) == nil { // which null does too
		body = []byte(text)
		contentType = "text/plain; charset=utf-8"
	}
	req, err := http.NewRequestWithContext(ctx, strings.ToUpper(cmp.Or(r.Method, http.MethodPost)), target.String(), bytes.NewReader(body))
	if err != nil || req.Method == http.MethodConnect {
		return nil, check.Invalid(fmt.Errorf("method %.40q cannot be used", r.Method))
	}
	req.Header.Set("User-Agent", "Tenure")
	if len(body) > 0 {
		req.Header.Set("Content-Type", contentType)
	}
	return req, r.Headers.addTo(req.Header)
}

// parseURL also refuses a user, who would be stored with the job.
func parseURL(field, text string) (*url.URL, error) {
	target, err := runner.ParseURL(field, text)
	if err == nil && target.User != nil {
		return nil, check.Refuse(field + " has a user in it: give the nodes a credential, and name that")
	}
	return target, err
}

// ofTheConnection is the headers that could send a request to another site, or smuggle one in.
var ofTheConnection = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade", "Te", "Trailer"}

func (h Headers) addTo(header http.Header) error {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		switch {
		case !httpguts.ValidHeaderFieldName(name) || slices.Contains(ofTheConnection, http.CanonicalHeaderKey(name)):
			return check.Invalid(fmt.Errorf("header %.40q cannot be set", name))
		case !httpguts.ValidHeaderFieldValue(h[name]):
			return check.Invalid(fmt.Errorf("header %.40q has a control character in its value", name))
		}
		header.Set(name, h[name])
	}
	return nil
}
