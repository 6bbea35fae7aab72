package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/hooks/signature"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/scheduler"
)

// A Service is posted each attempt at a job. Whoever starts the worker chooses its URL, so no address is refused.
type Service struct {
	url    *url.URL
	key    signature.Key
	client *http.Client
}

// A posted is the body of a call. It is signed, and so is all that it says of the job.
type posted struct {
	ID          string          `json:"id"`
	Kind        string          `json:"kind"`
	Queue       string          `json:"queue"`
	Tenant      string          `json:"tenant,omitempty"`
	Batch       string          `json:"batch,omitempty"`
	Schedule    string          `json:"schedule,omitempty"`
	Attempt     int             `json:"attempt"`
	Token       int64           `json:"token"`
	ScheduledAt time.Time       `json:"scheduled_at"`
	Args        json.RawMessage `json:"args"`
}

// NewService checks a URL and a secret. capacity is how many calls are made at once. Its errors quote neither.
func NewService(address, secret string, capacity int) (*Service, error) {
	target, err := ParseURL("the URL", address)
	if err != nil {
		return nil, err
	}
	key, err := signature.Parse(secret)
	if err != nil {
		return nil, check.Invalid(err)
	}
	client := &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: capacity, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Service{url: target, key: key, client: client}, nil
}

// Handle is a [scheduler.Handler].
func (s *Service) Handle(ctx context.Context, job *scheduler.Attempt, args json.RawMessage) error {
	req, err := s.newRequest(ctx, job, args)
	if err != nil {
		return err
	}
	resp, err := s.client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err // the URL may hold a secret
	}
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var body head
	_, unread := io.Copy(&body, io.LimitReader(resp.Body, maxReply))
	if err := ErrorOf(resp.StatusCode, resp.Header, body.kept); err != nil {
		return err
	}
	if unread != nil {
		// A service can send its status first, and die at its work.
		return fmt.Errorf("the reply broke off: %w", unread)
	}
	return body.setResult(job)
}

// maxReply is how much of a reply is read, if only to say how long it was.
const maxReply = 64 << 20

func (s *Service) newRequest(ctx context.Context, job *scheduler.Attempt, args json.RawMessage) (*http.Request, error) {
	body, err := lossless.Encode(posted{
		ID:          job.ID(),
		Kind:        job.Kind(),
		Queue:       job.Queue(),
		Tenant:      job.Tenant(),
		Batch:       job.Batch(),
		Schedule:    job.Schedule(),
		Attempt:     job.Number(),
		Token:       job.Token(),
		ScheduledAt: job.ScheduledAt(),
		Args:        args,
	}, nil)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "Tenure")
	telemetry.Inject(ctx, req.Header)
	id := egress.HeaderText(job.ID())
	req.Header.Set("Idempotency-Key", id)
	// The signed text has the id, a dot and the time, so Standard Webhooks allows no dot in the id.
	signature.SignBody(req.Header, strings.ReplaceAll(id, ".", "%2E"), time.Now(), body, s.key)
	return req, nil
}

// Close closes the connections.
func (s *Service) Close() error {
	s.client.CloseIdleConnections()
	return nil
}
