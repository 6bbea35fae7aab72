package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
	"github.com/tenure/tenure/webhook/receive"
)

// The webhooks that only dumps of format 2 and later have. Their calls go to this host.
const partnerHost = "partner.example"

func partner(name string, spec webhook.Spec) webhook.Spec {
	spec.Name = name
	spec.Topic = "accounts"
	spec.URL = "http://" + partnerHost + "/" + name
	spec.Backoff = 50 * time.Millisecond
	spec.MaxBackoff = 100 * time.Millisecond
	spec.DisableAfter = century
	if spec.Signing == "" {
		spec.Secret = oldSecret
	}
	return spec
}

var partners = []webhook.Spec{
	partner("keyed", webhook.Spec{Parallel: 4, OrderedByKey: true, MaxAge: century, LogCount: 20, LogBytes: 1 << 16}),
	partner("bulk", webhook.Spec{CallEvents: 6, CallBytes: 1 << 16, CallWait: time.Millisecond, MaxAge: century, Signing: webhook.Ed25519}),
	partner("lossy", webhook.Spec{CallEvents: 6, MaxAttempts: 1, Types: []string{"odd"}}),
	partner("oauth", webhook.Spec{
		NoLog: true, MaxAge: century,
		OAuth: webhook.OAuth{TokenURL: "http://partner.internal/token", ClientID: "shop", ClientSecret: "open-sesame", Scopes: []string{"hooks"}, Audience: "partner"},
	}),
	partner("mended", webhook.Spec{MaxAge: century}),
	partner("busy", webhook.Spec{MaxAge: century}),
}

func serveToken(w http.ResponseWriter, r *http.Request) {
	if _, secret, _ := r.BasicAuth(); secret != "open-sesame" && r.FormValue("client_secret") != "open-sesame" {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, `{"access_token":"let-me-in","token_type":"Bearer","expires_in":3600}`)
}

// fillPartners publishes six events. The odd ones share an ordering key, and so do the even ones.
func (s *shop) fillPartners(t *testing.T) {
	ctx := Context(t)
	status := func(name string) webhook.Status { return Must(s.hooks.Webhook(name).Status(ctx))(t) }
	require.NoError(t, s.hooks.Topic("accounts").Configure(ctx, webhook.TopicConfig{Retention: century, MaxBytes: 1 << 30}))
	guarded := Must(webhook.New(s.st, webhook.Config{}))(t) // has no proxy, so its address guard refuses loopback
	Must(guarded.Create(ctx, webhook.Spec{
		Name: "blocked", Topic: "accounts", URL: "http://localhost:1/blocked", Secret: oldSecret, MaxAge: century, DisableAfter: century,
	}))(t)
	var events []webhook.Event
	for n := 1; n <= 6; n++ {
		parity := []string{"even", "odd"}[n%2]
		events = append(events, webhook.Event{Topic: "accounts", Type: parity, OrderingKey: parity, Payload: fmt.Append(nil, n)})
	}
	Must(s.hooks.PublishMany(ctx, events))(t)

	stop := Run(t, guarded.Run)
	Until(t, "a webhook is blocked", func() bool { return status("blocked").Blocked != "" })
	require.NoError(t, errors.Join(stop(), s.hooks.Webhook("blocked").Pause(ctx)))

	s.answerPartner = func(w http.ResponseWriter, r *http.Request) {
		replay := r.Header.Get("Tenure-Event-Number") == "1" && r.URL.Path == "/mended" && status("mended").Cursor > 0
		switch {
		case r.URL.Path == "/token":
			serveToken(w, r)
		case r.URL.Path == "/busy":
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case r.URL.Path == "/keyed" && r.Header.Get("Tenure-Ordering-Key") == "even":
		case r.URL.Path == "/mended" && (replay || r.Header.Get("Tenure-Event-Number") != "1"):
		default:
			http.Error(w, "try again", http.StatusInternalServerError)
		}
	}
	for _, spec := range partners {
		Must(s.hooks.Create(ctx, spec))(t)
		require.NoError(t, s.hooks.Webhook(spec.Name).Seek(ctx, webhook.Position{Oldest: true}))
	}
	stop = Run(t, s.hooks.Run)
	Until(t, "each has failed", func() bool {
		return !slices.ContainsFunc(partners, func(spec webhook.Spec) bool { return status(spec.Name).Failing == "" }) &&
			status("keyed").Held == 2 && status("lossy").GivenUp == 3 && count(s.logOf(t, "keyed"), "6") == 1
	})

	mended := s.hooks.Webhook("mended")
	require.NoError(t, mended.Skip(ctx, 1))
	Until(t, "it has gone on", func() bool { return status("mended").Cursor == 6 })
	Must(mended.RetryGivenUp(ctx))(t)
	Until(t, "it has had the event that was skipped", func() bool { return status("mended").Replays == 0 })
	edited := Must(mended.Get(ctx))(t)
	edited.Types = []string{"odd", "even"}
	require.NoError(t, errors.Join(s.hooks.Update(ctx, edited), stop()))
}

// logOf returns the numbers of the events that a webhook's log shows as accepted.
func (s *shop) logOf(t *testing.T, name string) (numbers []string) {
	for entry, err := range s.hooks.Webhook(name).Log(Context(t), webhook.LogFilter{Outcome: webhook.CallSucceeded}) {
		require.NoError(t, err)
		numbers = append(numbers, fmt.Sprint(entry.Number))
	}
	return numbers
}

// receiveAsPartner verifies the calls to those webhooks, and returns what each gets.
func (s *shop) receiveAsPartner(t *testing.T) *tally {
	got := &tally{}
	receiver := Must(receive.New(receive.Config{}))(t)
	for _, name := range []string{"keyed", "bulk", "lossy", "oauth", "mended", "busy", "blocked"} {
		secret := oldSecret
		if name == "bulk" {
			secret = Must(s.hooks.Webhook(name).Get(Context(t)))(t).PublicKey
		}
		require.NoError(t, receiver.Add(receive.Route{Path: "/" + name, Secrets: []string{secret}, Handle: func(_ context.Context, d receive.Delivery) error {
			got.add(name + " " + string(d.Payload))
			return nil
		}}))
	}
	s.answerPartner = func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/token":
			serveToken(w, r)
			return
		case "/oauth":
			assert.Equal(t, "Bearer let-me-in", r.Header.Get("Authorization"))
		}
		receiver.ServeHTTP(w, r)
	}
	return got
}

func (s *shop) finishPartners(t *testing.T, got *tally, format int) {
	ctx := Context(t)
	for _, spec := range partners[:4] {
		if format == 2 { // which took a public token URL without TLS
			spec.OAuth.TokenURL = strings.Replace(spec.OAuth.TokenURL, "partner.internal", partnerHost, 1)
		}
		require.False(t, Must(s.hooks.WouldChange(ctx, spec))(t), spec.Name)
	}
	require.ElementsMatch(t, strings.Split("123456", ""), s.logOf(t, "mended"))
	require.EqualValues(t, 3, Must(s.hooks.Webhook("lossy").RetryGivenUp(ctx))(t))
	require.NoError(t, s.hooks.Webhook("blocked").Resume(ctx))
	stop := Run(t, s.hooks.Run)
	want := map[string]string{"keyed": "135", "bulk": "123456", "lossy": "135", "oauth": "123456", "mended": "", "busy": "123456", "blocked": "123456"}
	for name := range want {
		Until(t, name+" has had its backlog", func() bool {
			status := Must(s.hooks.Webhook(name).Status(ctx))(t)
			return status.Cursor == 6 && status.Replays == 0
		})
	}
	require.NoError(t, stop())
	for name, numbers := range want {
		var arrived string
		for _, delivery := range got.list() {
			if number, ok := strings.CutPrefix(delivery, name+" "); ok {
				arrived += number
			}
		}
		require.Equal(t, numbers, arrived, name)
	}
}
