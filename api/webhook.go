package api

import (
	"net/http"
	"strings"

	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/webhook"
)

// The operations on webhooks.
var (
	WebhooksList          = list[WebhookQuery, Webhook]("webhooks/list", "List the webhooks").after(afterWebhook)
	WebhooksGet           = read[Named, Webhook]("webhooks/get", "Show a webhook, and how it is doing")
	WebhooksLog           = list[LogQuery, LogEntry]("webhooks/log", "List a webhook's calls and their answers, newest first")
	WebhooksGivenUp       = list[GivenUpQuery, GivenUp]("webhooks/given-up", "List the events that a webhook gave up")
	WebhooksCreate        = write[WebhookSpec, Secret]("webhooks/create", "Create a webhook")
	WebhooksPut           = write[WebhookSpec, Secret]("webhooks/put", "Create a webhook, or replace its spec")
	WebhooksUpdate        = write[WebhookUpdate, Nothing]("webhooks/update", "Replace a webhook's spec, if it is as it was read")
	WebhooksPause         = write[WebhookRef, Nothing]("webhooks/pause", "Stop a webhook's calls, and keep its backlog")
	WebhooksResume        = write[WebhookRef, Nothing]("webhooks/resume", "Undo a pause or a disabling")
	WebhooksSkip          = write[Skip, Nothing]("webhooks/skip", "Give up the event that holds a webhook back")
	WebhooksSeek          = write[Seek, Nothing]("webhooks/seek", "Move a webhook's cursor")
	WebhooksReplay        = write[Replay, Count]("webhooks/replay", "Send events again, without moving the cursor")
	WebhooksRetryGivenUp  = write[WebhookRef, Count]("webhooks/retry-given-up", "Send the events that a webhook gave up again")
	WebhooksCancelReplays = write[WebhookRef, Nothing]("webhooks/cancel-replays", "Drop the replays that are waiting")
	WebhooksRotate        = write[Rotation, Secret]("webhooks/rotate", "Change a webhook's secret; for a while both sign")
	WebhooksTest          = write[WebhookRef, Attempt]("webhooks/test", "Send a test event")
	WebhooksReseal        = write[Nothing, Count]("webhooks/reseal", "Encrypt every webhook's secrets with the node's first key").slow()
	WebhooksDelete        = write[WebhookRef, Nothing]("webhooks/delete", "Delete a webhook and all its state")
)

func afterWebhook(q *WebhookQuery, last Webhook) { q.After = last.Name }

// WebhookSpec is a webhook to create or put.
type WebhookSpec struct {
	Name         string   `json:"name" required:"true" main:"true" doc:"its name"`
	Topic        string   `json:"topic" required:"true" main:"true" label:"Topic" doc:"the topic whose events it is sent"`
	URL          string   `json:"url" required:"true" main:"true" label:"URL" doc:"where the events are posted"`
	Types        []string `json:"types,omitempty" main:"true" label:"Types" doc:"the types to send, such as order.*,user.deleted (default all)"`
	Secret       string   `json:"secret,omitempty" secret:"true" label:"Secret" doc:"whsec_ and base64, or a private key after whsk_ (default: generated, and shown once)"`
	Headers      Headers  `json:"headers,omitempty" as:"header" go:"-" label:"Headers" doc:"headers to add to each call"`
	Start        Position `json:"start,omitzero" label:"First event" doc:"the first event to send: now, oldest, a number or a time"`
	Parallel     int      `json:"parallel,omitempty" main:"true" label:"Calls at once" doc:"how many calls are under way at once (default 1, in order)"`
	Timeout      Duration `json:"timeout,omitempty" label:"Timeout of each call" doc:"the limit on each call (default 15s)"`
	Rate         float64  `json:"rate,omitempty" label:"Calls a second" doc:"how many calls start each second (0: no limit)"`
	Window       int      `json:"window,omitempty" label:"Events that a crash can repeat" doc:"how many events a crash can repeat; calls of many events can raise it (default 256)"`
	MaxAttempts  int      `json:"max_attempts,omitempty" main:"true" label:"Attempts" doc:"give an event up after this many calls (0: no limit)"`
	MaxAge       Duration `json:"max_age,omitempty" label:"Give an event up after" doc:"give an event up after failing for this long (default 24h)"`
	Backoff      Duration `json:"backoff,omitempty" label:"First back-off" doc:"the wait after the first failure, which doubles (default 1s)"`
	MaxBackoff   Duration `json:"max_backoff,omitempty" label:"Longest back-off" doc:"the longest wait (default 10m)"`
	DisableAfter Duration `json:"disable_after,omitempty" label:"Disable after failing for" doc:"disable the webhook after failing for this long (default 72h)"`
	MaxBacklog   int64    `json:"max_backlog,omitempty" label:"Give up events beyond a backlog of" doc:"give up the oldest events beyond this many (0: no limit)"`
	AlertTopic   string   `json:"alert_topic,omitempty" label:"Alert topic" doc:"a topic that is told of events given up, and of disabling"`

	Signing      string   `json:"signing,omitempty" enum:"hmac,ed25519" doc:"the kind of secret (default hmac); with ed25519 the receiver holds only a public key"`
	OrderedByKey bool     `json:"ordered_by_key,omitempty" main:"true" label:"Keep each ordering key in order" doc:"keep the events of each ordering key in order; one that fails holds back only its key"`
	CallEvents   int      `json:"call_events,omitempty" label:"Events in each call" doc:"send up to this many events in each call, in an envelope (default 1, without one)"`
	CallBytes    int64    `json:"call_bytes,omitempty" label:"Bytes in each call" doc:"the largest envelope (default 1048576)"`
	CallWait     Duration `json:"call_wait,omitempty" label:"Wait for more events" doc:"how long an event waits for others to join its call (default 0s)"`
	LogCount     int      `json:"log_count,omitempty" label:"Entries in the log" doc:"how many entries the delivery log keeps (default 1000)"`
	LogBytes     int64    `json:"log_bytes,omitempty" label:"Bytes in the log" doc:"how many bytes the delivery log keeps (default 262144, or 256 for each entry)"`
	NoLog        bool     `json:"no_log,omitempty" label:"Keep no log" doc:"keep no delivery log"`
	OAuth        `go:"OAuth"`
}

// OAuth has each call carry a bearer token. Without a token URL the rest has no effect.
type OAuth struct {
	TokenURL     string   `json:"oauth_token_url,omitempty" label:"OAuth token URL" doc:"get a bearer token from this URL, by OAuth 2 client credentials"`
	ClientID     string   `json:"oauth_client_id,omitempty" label:"OAuth client id" doc:"the client's id"`
	ClientSecret string   `json:"oauth_client_secret,omitempty" secret:"true" label:"OAuth client secret" doc:"the client's secret; an edit without it keeps the one that is stored"`
	Scopes       []string `json:"oauth_scopes,omitempty" label:"OAuth scopes" doc:"the scopes to ask for"`
	Audience     string   `json:"oauth_audience,omitempty" label:"OAuth audience" doc:"the audience to ask for, if the provider needs one"`
}

// Headers is lines of "Name: value". A name alone keeps the value that is stored.
type Headers []string

// Spec converts it.
func (w WebhookSpec) Spec() webhook.Spec {
	spec := bind.In[webhook.Spec](w)
	spec.Headers = http.Header{}
	for _, line := range w.Headers {
		name, value, _ := strings.Cut(line, ":")
		spec.Headers[name] = append(spec.Headers[name], strings.Trim(value, " \t"))
	}
	return spec
}

// A WebhookUpdate edits it.
type WebhookUpdate struct {
	WebhookSpec
	Version
}

// A WebhookRef names a webhook to act on.
type WebhookRef struct {
	Named
	Seen
}

// A Skip gives up its next event.
type Skip struct {
	WebhookRef
	Number int64 `json:"number,omitempty" doc:"only if it is the event of this number"`
}

// A Seek moves its cursor.
type Seek struct {
	WebhookRef
	To *Position `json:"to" required:"true" doc:"the next event to send: now, oldest, a number or a time"`
}

// A Replay sends events again.
type Replay struct {
	WebhookRef
	From int64  `json:"from" required:"true" main:"true" label:"From event" doc:"the number of the first event"`
	To   *int64 `json:"to,omitempty" main:"true" label:"To event" doc:"the number of the last (default: the first)"`
}

// A Rotation asks for its next secret.
type Rotation struct {
	WebhookRef
	Secret  string    `json:"secret,omitempty" secret:"true" doc:"the new secret (default: generated, and shown once)"`
	Signing string    `json:"signing,omitempty" enum:"hmac,ed25519" doc:"the kind of secret to generate (default: the kind that it has)"`
	Overlap *Duration `json:"overlap,omitempty" main:"true" label:"The old secret also signs for" doc:"how long the old one signs too (default 24h)"`
}

// A WebhookQuery lists webhooks.
type WebhookQuery struct {
	Searching
	Topic  string         `json:"topic,omitempty" doc:"only those of this topic"`
	States []WebhookState `json:"states,omitempty" as:"state" enum:"unhealthy,active,paused,failing,stalled,blocked,leaderless,disabled,corrupt" doc:"only those in these states; unhealthy is any but active and paused"`
	After  string         `json:"after,omitempty" doc:"start after the webhook of this name"`
}

// A LogQuery reads a delivery log.
type LogQuery struct {
	Named
	Paging
	ID      string `json:"id,omitempty" doc:"only the event, or the call of many, with this id"`
	Type    string `json:"type,omitempty" doc:"only events of this type, such as order.*"`
	Outcome string `json:"outcome,omitempty" enum:"succeeded,failed" doc:"only calls with this outcome"`
	Since   Past   `json:"since,omitzero" doc:"only calls from this time on, or of this last duration, such as 2h"`
	Until   Past   `json:"until,omitzero" doc:"only calls up to this time, or this long ago"`
	EtcdOnly
}

// A GivenUpQuery lists what a webhook gave up.
type GivenUpQuery struct {
	Named
	Paging
}
