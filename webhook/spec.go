package webhook

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/hooks/schema"
	"github.com/tenure/tenure/internal/hooks/signature"
)

// A Spec describes a webhook. Only Name, Topic and URL are needed; the zero value
// of every other field is its default.
//
// Only [Ref.Secret] reads a secret back. In a spec that was read, Secret is empty, each
// header has no value, and a URL's user info is "xxxxx". In an edit, each of those
// means "as it is", and so does "xxxxx" for a URL's whole path or query. But none of them
// other than the Secret follows a URL to another host.
type Spec struct {
	// Name is 1 to 256 bytes of any UTF-8.
	Name string
	// Topic cannot be changed.
	Topic string
	// URL is http or https. User info in it becomes basic authentication.
	URL string
	// Types is the types of event to send, in which "*" is any run of characters, as
	// in "order.*". By default all are sent.
	Types []string
	// Secret signs the calls: "whsec_", then 24 to 64 bytes in base64; or "whsk_", then an
	// ed25519 private key. By default it is generated. To change it without a gap, use
	// [Ref.Rotate].
	Secret string
	// Signing is the kind of secret. By default that follows from the secret, and one that is
	// generated is for [HMAC]. In a spec that was read, it is [Ed25519] or empty.
	Signing Signing
	// Headers are added to each call, at most 8 KiB in all. They cannot replace
	// those of the delivery or of HTTP itself.
	Headers http.Header
	// OAuth, if set, adds a bearer token.
	OAuth OAuth
	// Start is where a new webhook's cursor is placed. It is not stored.
	Start Position

	// Parallel is how many calls may be under way at once, at most 64. At the default
	// of 1 the events are sent in order, and one that fails holds back the rest.
	Parallel int
	// OrderedByKey sends the events of each [Event.OrderingKey] in order. Events without a key are sent
	// in any order. An event that fails holds back only the later events of its key, and takes no
	// slot while it waits. Once 10,000 events wait or are held, or 256 calls and one for
	// each slot are failing, the webhook takes up no new event until one is finished.
	OrderedByKey bool
	// CallEvents, if it is more than 1, has each call carry an envelope of up to that many
	// events, at most 1,000. They succeed or fail together. CallBytes bounds the envelope,
	// unless it has one event: 1 MiB by default, and at most 4 MiB. CallWait is how long
	// an event waits for others to join it: by default it does not, and at most an hour.
	CallEvents int
	CallBytes  int64
	CallWait   time.Duration
	// Timeout bounds each call. The default is 15 s.
	Timeout time.Duration
	// Rate is how many calls may start each second. By default there is no limit.
	Rate float64
	// Window is how many events the leader may send ahead of the stored cursor, and
	// so how many a crash can repeat. The default is 256, or four times Parallel
	// times CallEvents if that is more. At most half of MaxBacklog is used.
	Window int

	// MaxAttempts and MaxAge say when an event is given up: after that many calls,
	// or at a failure that long after its first. They hold across handovers, and
	// start again after an edit. By default only the age counts, and is 24 h. While neither is set,
	// the topic keeps such an event past its retention, for [Ref.RetryGivenUp].
	MaxAttempts int
	MaxAge      time.Duration
	// Backoff is the longest wait after an event's first failure. It doubles after
	// each, up to MaxBackoff, and jitter takes off up to half. The defaults are a
	// second and ten minutes. A Retry-After header pauses the whole webhook, for up
	// to an hour, and never shortens a wait.
	Backoff, MaxBackoff time.Duration
	// DisableAfter disables the webhook at a failure that long after the first of an
	// unbroken run; a long spell without calls breaks one too. The default is 72 h.
	// A 410 disables it at once.
	DisableAfter time.Duration
	// MaxBacklog is how far the cursor may fall behind the topic before the oldest
	// events are given up. By default there is no limit but the topic's
	// cap. It is enforced once a second. A call
	// that is under way finishes, even if its event is given up meanwhile.
	MaxBacklog int64
	// AlertTopic, if set, gets a [Notice] in each commit that gives events up or
	// disables the webhook, even if it is full.
	AlertTopic string

	// LogCount and LogBytes bound the delivery log: see [Ref.Log]. By default it has up to
	// 1,000 entries, in 256 KiB or 256 bytes for each. The most is 100,000 and 32 MiB. NoLog
	// turns it off, and deletes it.
	LogCount int
	LogBytes int64
	NoLog    bool
}

func newSpec(h *schema.Hook) Spec {
	s := &h.Settings
	spec := Spec{
		Name:         h.Name,
		Topic:        s.Topic,
		URL:          s.URL,
		Types:        s.Types,
		Parallel:     s.Parallel,
		Timeout:      s.Timeout,
		Rate:         s.Rate,
		Window:       s.Window,
		MaxAttempts:  s.MaxAttempts,
		MaxAge:       s.MaxAge,
		Backoff:      s.Backoff,
		MaxBackoff:   s.MaxBackoff,
		DisableAfter: s.DisableAfter,
		MaxBacklog:   s.MaxBacklog,
		AlertTopic:   s.AlertTopic,
		OAuth:        newOAuth(s.OAuth),
		OrderedByKey: s.OrderedByKey,
		CallEvents:   s.CallEvents,
		CallBytes:    s.CallBytes,
		CallWait:     s.CallWait,
		LogCount:     s.LogCount,
		LogBytes:     s.LogBytes,
		NoLog:        s.NoLog,
	}
	if signingOf(h) == Ed25519 {
		spec.Signing = Ed25519
	}
	if len(s.Headers) > 0 {
		spec.Headers = http.Header{}
	}
	for _, header := range s.Headers {
		spec.Headers[header] = nil
	}
	return spec
}

// Validate returns what is wrong with the spec itself. It uses no etcd.
func (s Spec) Validate() error {
	_, _, err := s.split()
	return err
}

// Validate is [Spec.Validate], and also refuses a URL with an address that this process
// would not call. Use it on what a customer has typed: [Registry.Create] accepts such
// a URL, since the processes that deliver may allow more. It resolves no name.
func (r *Registry) Validate(spec Spec) error {
	if err := spec.Validate(); err != nil {
		return err
	}
	target, _ := url.Parse(spec.URL) // it is valid
	tokenTarget, _ := url.Parse(spec.OAuth.TokenURL)
	return check.Invalid(errors.Join(r.caller.Client.Foresee(target), r.caller.Client.Foresee(tokenTarget), spec.OAuth.checkTransport()))
}

// split checks a spec, and parts it from the secrets that it gives.
func (s Spec) split() (schema.Settings, schema.Secrets, error) {
	target, user, badURL := splitURL(s.URL)
	headers, badHeaders := canonical(s.Headers)
	oauth, badOAuth := s.OAuth.settings()
	err := errors.Join(
		check.Name("Name", s.Name),
		check.Name("Topic", s.Topic),
		badURL,
		badHeaders,
		badOAuth,
		s.checkSigning(),
		s.checkCalls(),
		s.checkLog(),
		s.Start.check(),
		check.Between("Parallel", s.Parallel, 0, schema.MaxParallel),
		check.AtLeast("Timeout", s.Timeout, 0),
		check.AtLeast("Window", s.Window, 0),
		check.AtLeast("MaxAttempts", s.MaxAttempts, 0),
		check.AtLeast("MaxAge", s.MaxAge, 0),
		check.AtLeast("Backoff", s.Backoff, 0),
		check.AtLeast("MaxBackoff", s.MaxBackoff, 0),
		check.AtLeast("DisableAfter", s.DisableAfter, 0),
		check.AtLeast("MaxBacklog", s.MaxBacklog, 0),
		check.OptionalName("AlertTopic", s.AlertTopic),
		checkTypes(s.Types))
	if s.Rate != 0 {
		err = errors.Join(err, check.Between("Rate", s.Rate, 1e-6, 1e6))
	}
	if s.Secret != "" {
		_, badSecret := signature.Parse(s.Secret)
		err = errors.Join(err, badSecret)
	}
	if s.AlertTopic != "" && s.AlertTopic == s.Topic {
		err = errors.Join(err, errors.New("AlertTopic cannot be the webhook's own topic"))
	}
	if _, both := headers["Authorization"]; both && user != "" {
		err = errors.Join(err, errors.New("the URL has user info, so Headers cannot have Authorization"))
	}
	if _, header := headers["Authorization"]; (header || user != "") && s.OAuth.isSet() {
		err = errors.Join(err, errors.New("OAuth sets the Authorization header, so neither Headers nor the URL's user info can"))
	}
	settings := schema.Settings{
		Topic:        s.Topic,
		URL:          target,
		Types:        append(schema.Patterns(nil), s.Types...),
		Headers:      slices.Sorted(maps.Keys(headers)),
		Parallel:     s.Parallel,
		Timeout:      s.Timeout,
		Rate:         s.Rate,
		Window:       s.Window,
		MaxAttempts:  s.MaxAttempts,
		MaxAge:       s.MaxAge,
		Backoff:      s.Backoff,
		MaxBackoff:   s.MaxBackoff,
		DisableAfter: s.DisableAfter,
		MaxBacklog:   s.MaxBacklog,
		AlertTopic:   s.AlertTopic,
		OAuth:        oauth,
		OrderedByKey: s.OrderedByKey,
		CallEvents:   s.CallEvents,
		CallBytes:    s.CallBytes,
		CallWait:     s.CallWait,
		LogCount:     s.LogCount,
		LogBytes:     s.LogBytes,
		NoLog:        s.NoLog,
	}
	return settings, schema.Secrets{Secret: s.Secret, User: user, Headers: headers, ClientSecret: s.OAuth.ClientSecret}, check.Invalid(err)
}

func (s Spec) checkCalls() error {
	if s.CallEvents <= 1 && (s.CallBytes != 0 || s.CallWait != 0) {
		return errors.New("CallBytes and CallWait are for calls of many events, so CallEvents must be more than 1")
	}
	return errors.Join(
		check.Between("CallEvents", s.CallEvents, 0, schema.MaxCallEvents),
		check.Between("CallBytes", s.CallBytes, 0, schema.MaxCallBytes),
		check.Between("CallWait", s.CallWait, 0, schema.MaxCallWait))
}

func (s Spec) checkLog() error {
	err := check.Between("LogCount", s.LogCount, 0, schema.MaxLogCount)
	if s.LogBytes != 0 {
		err = errors.Join(err, check.Between("LogBytes", s.LogBytes, schema.MinLogBytes, schema.MaxLogBytes))
	}
	return err
}

func checkTypes(patterns []string) error {
	err := check.Between("the number of Types", len(patterns), 0, 256)
	for i := 0; err == nil && i < len(patterns); i++ {
		err = checkWord("a pattern in Types", patterns[i], "")
	}
	return err
}
