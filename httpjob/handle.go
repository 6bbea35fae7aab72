package httpjob

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/runner"
	"github.com/tenure/tenure/internal/telemetry"
	"github.com/tenure/tenure/scheduler"
)

// Config says what a node may call. The zero value works.
type Config struct {
	// AllowNets is the loopback and private ranges that may be called. Link-local addresses never are.
	AllowNets []netip.Prefix
	// Credentials is those that jobs can name. A job that names another is retried, since some other node may have it.
	Credentials []Credential
	// Timeout limits each call of a job that has no timeout of its own. The default is a minute.
	Timeout time.Duration
	// TLS is the system's by default.
	TLS *tls.Config
	// Proxy, if it is set, makes every call. The proxy variables are ignored.
	Proxy *url.URL
}

type caller struct {
	client      *egress.Client
	credentials map[string]Credential
}

// Handle has this process work the jobs of [Kind].
func Handle(s *scheduler.Scheduler, cfg Config) error {
	client, err := egress.New(egress.Config{Allow: cfg.AllowNets, TLS: cfg.TLS, Proxy: cfg.Proxy})
	err = check.Invalid(err)
	c := &caller{client: client, credentials: map[string]Credential{}}
	for _, credential := range cfg.Credentials {
		problem := credential.Validate()
		if _, taken := c.credentials[credential.Name]; taken {
			problem = check.Refuse("another has that name")
		}
		if problem != nil {
			err = errors.Join(err, fmt.Errorf("credential %.300q: %w", credential.Name, problem))
		}
		credential.Headers = maps.Clone(credential.Headers)
		c.credentials[credential.Name] = credential
	}
	if err != nil {
		return fmt.Errorf("handle kind %q: %w", Kind.Name(), err)
	}
	raw := scheduler.NewKind[json.RawMessage](Kind.Name()).With(scheduler.Options{Timeout: cmp.Or(cfg.Timeout, time.Minute)})
	return scheduler.Handle(s, raw, c.call)
}

func (c *caller) call(ctx context.Context, job *scheduler.Attempt, args json.RawMessage) error {
	request, err := runner.DecodeRequest[Request](args)
	if err != nil {
		return scheduler.Permanent(err)
	}
	req, err := request.build(ctx)
	if err != nil {
		return scheduler.Permanent(err)
	}
	req.Close = true // so that nothing outlives the scheduler's Run
	if req.Header.Get("Idempotency-Key") == "" {
		req.Header.Set("Idempotency-Key", egress.HeaderText(job.ID()))
	}
	if req.Header.Get("Accept-Encoding") != "" {
		req.Header.Set("Accept-Encoding", "gzip") // which is the one that the client decodes
	}
	telemetry.Inject(ctx, req.Header)
	credential, known := c.credentials[request.Credential]
	if request.Credential != "" && !known {
		return fmt.Errorf("this node has no credential %.300q: add it to Credentials, or to the --credentials-file of tenure serve", request.Credential)
	}
	if known {
		if err := credential.addTo(req); err != nil {
			return scheduler.Permanent(err)
		}
	}

	reply, err := c.client.Do(req, math.MaxInt64) // the job's timeout ends it
	if egress.Refused(err) {
		return scheduler.Permanent(err)
	}
	if err != nil {
		return err
	}
	body := egress.Redact(string(reply.Body), slices.Collect(maps.Values(credential.Headers)), "[hidden]")
	if err := runner.ErrorOf(reply.Code, reply.Header, []byte(body)); err != nil {
		return err
	}
	return scheduler.SetResult(job, Result{Status: reply.Code, Body: strings.ToValidUTF8(body, "\uFFFD")})
}
