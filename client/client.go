// Package client calls a Tenure server, such as "tenure serve" or a mounted admin handler, over HTTP. It is for programs that have
// no credentials for etcd.
//
// [Call] and [All] reach every operation of package api. A [Client]'s methods are short cuts for the usual ones. Errors are of type
// [*api.Error], and match the library's, such as store.ErrNotFound. Nothing is retried: a write whose answer was lost fails with
// store.ErrUnknown, and is safe to repeat if it has an id.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/service/address"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/telemetry"
)

const (
	maxAnswer = 256 << 20

	// These bound a call, whatever its context allows.
	patience     = 70 * time.Second
	slowPatience = 2 * time.Hour
)

// Config configures a [Client]. The zero value works.
type Config struct {
	// Server is the dashboard's address, or those of several nodes with commas between them, which are tried in turn if one cannot be
	// reached. The default is $TENURE_SERVER, or else http://127.0.0.1:8080.
	Server string

	// Key is sent as a bearer token. The default is $TENURE_API_KEY, or else the key that a "tenure serve" at that address has left for this user.
	Key string

	// Transport makes the calls. The default is [http.DefaultTransport].
	Transport http.RoundTripper
}

// A Client is safe for concurrent use.
type Client struct {
	address address.Address
	// next is the server to try first, which is the last that could be reached.
	next      atomic.Int64
	transport http.RoundTripper
}

// New returns a client. It does not contact the server.
func New(cfg Config) (*Client, error) {
	at, err := address.Resolve(cfg.Server, cfg.Key)
	if err != nil {
		return nil, err
	}
	return &Client{address: at, transport: cmp.Or(cfg.Transport, http.DefaultTransport)}, nil
}

// Call carries out an operation. If that fails part of the way, or with an unknown outcome, the answer has what is known: the
// receipts so far, or an id or a secret that was generated.
func Call[In, Out any](ctx context.Context, c *Client, op api.Operation[In, Out], in In) (out Out, err error) {
	var query string
	var body []byte
	if op.Write {
		body, err = show.JSON(in, "")
	} else {
		query = field.Query(in).Encode()
	}
	if err != nil {
		return out, api.ErrorOf(check.Invalid(err))
	}

	answer, failure := c.send(ctx, op.Route, query, body)
	if failure != nil && ctx.Err() != nil {
		failure.Message = strings.TrimSuffix(failure.Message, ": "+ctx.Err().Error())
		return partial[Out](failure), fmt.Errorf("%w: %w", failure, ctx.Err())
	}
	if failure != nil {
		return partial[Out](failure), failure
	}
	if err := json.Unmarshal(answer, &out); err != nil {
		return out, noAnswer(op.Route, err)
	}
	return out, nil
}

// partial is what a failure tells of the answer.
func partial[Out any](failure *api.Error) (out Out) {
	answer := failure.Unknown
	switch {
	case failure.Receipts != nil:
		answer, _ = json.Marshal(failure.Receipts) // it has just been read
	case failure.Applied != nil:
		answer, _ = json.Marshal(failure.Applied)
	}
	_ = json.Unmarshal(answer, &out) // there may be none
	return out
}

// All yields the items of a list, a page at a time. The request's limit is the size of a page, and not of the list.
func All[In, Item any, P api.Paged[In]](ctx context.Context, c *Client, op api.Listing[In, Item], in In) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		in := in
		paging := P(&in).Page()

		// Pages that are told apart by offsets can miss an item, and each costs the server the whole list.
		paging.All = op.After == nil && paging.Limit == 0
		paging.Limit = cmp.Or(paging.Limit, api.MaxPage)
		for {
			page, err := Call(ctx, c, op.Operation, in)
			for item, err := range seq.Of(page.Items, err) {
				if !yield(item, err) {
					return
				}
			}
			if err != nil || !page.More || len(page.Items) == 0 {
				return
			}
			if op.After == nil {
				paging.Offset += len(page.Items)
			} else {
				paging.Offset = 0
				op.After(&in, page.Items[len(page.Items)-1])
			}
		}
	}
}

// send goes on to another server only if the request has certainly not reached one.
func (c *Client) send(ctx context.Context, route api.Route, query string, body []byte) (answer []byte, failure *api.Error) {
	servers := c.address.Servers
	first := int(c.next.Load())
	for i := range servers {
		at := (first + i) % len(servers)
		var isDown bool
		answer, isDown, failure = c.sendTo(ctx, servers[at], route, query, body)
		if !isDown {
			c.next.Store(int64(at))
			break
		}
	}
	return answer, failure
}

func (c *Client) sendTo(ctx context.Context, server *url.URL, route api.Route, query string, body []byte) (answer []byte, isDown bool, _ *api.Error) {
	target := server.JoinPath("api", route.Name)
	target.RawQuery = query
	timeout := patience
	if route.Slow {
		timeout = slowPatience
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	req, err := http.NewRequestWithContext(ctx, route.Method(), target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, false, api.ErrorOf(check.Invalid(err))
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(field.NamingHeader, string(field.ByGoNames))
	if c.address.Key != "" {
		req.Header.Set("Authorization", "Bearer "+c.address.Key)
	}
	telemetry.Inject(ctx, req.Header)

	resp, err := c.transport.RoundTrip(req) // which follows no redirect
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return nil, true, &api.Error{Code: api.Unavailable, Message: fmt.Sprintf("no server answers at %s: %v", server, err)}
	}
	if err != nil {
		return nil, false, noAnswer(route, err)
	}
	defer resp.Body.Close()
	answer, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	if err != nil {
		return nil, false, noAnswer(route, err)
	}

	isJSON := strings.HasPrefix(resp.Header.Get("Content-Type"), "application/json")
	var failure api.Error
	switch {
	case isJSON && resp.StatusCode == http.StatusOK:
		return answer, false, nil
	case isJSON && json.Unmarshal(answer, &failure) == nil && failure.Code != "":
		return nil, false, &failure
	case resp.StatusCode >= http.StatusInternalServerError:
		return nil, false, noAnswer(route, fmt.Errorf("something before it answered with status %d", resp.StatusCode))
	}
	return nil, false, &api.Error{Code: api.Invalid, Message: fmt.Sprintf("%s answered with status %d, and not as Tenure does: is that the dashboard's address, with the right one of http and https?", server, resp.StatusCode)}
}

// noAnswer is the error of a request that may have reached the server.
func noAnswer(route api.Route, cause error) *api.Error {
	if route.Write {
		return &api.Error{Code: api.UnknownOutcome, Message: fmt.Sprintf("the server gave no answer, so this may or may not have been done: %v", cause)}
	}
	return &api.Error{Code: api.Unavailable, Message: fmt.Sprintf("the server gave no answer: %v", cause)}
}
