package manifest

import (
	"slices"

	"github.com/tenure/tenure/internal/wire"
)

// QueueFields are the settings of a queue.
func QueueFields(q *wire.QueueSpec) []Field {
	return []Field{
		Text("name", &q.Name, ""),
		Whole("concurrency", &q.Concurrency, "how many jobs run at once, in all processes (0: no limit)"),
		Decimal("rate", &q.Rate, "how many attempts start each second (0: no limit)"),
		Whole("burst", &q.Burst, "how many attempts may start at once, under the rate (default 1)"),
		Whole("max_backlog", &q.MaxBacklog, "how many unfinished jobs make the queue full (default 1000000)"),
		Duration("keep_succeeded", &q.KeepSucceeded, "how long succeeded jobs are kept (default 1d)"),
		Whole("keep_succeeded_count", &q.KeepSucceededCount, "how many succeeded jobs are kept (default 100000)"),
		Whole("keep_succeeded_bytes", &q.KeepSucceededBytes, "how many bytes of succeeded jobs are kept (default 134217728)"),
		Duration("keep_failed", &q.KeepFailed, "how long dead letters are kept (0: until someone retries or deletes them)"),
		Whole("keep_failed_count", &q.KeepFailedCount, "how many dead letters are kept (0: all)"),
		Whole("keep_failed_bytes", &q.KeepFailedBytes, "how many bytes of dead letters are kept (0: all)"),
		Duration("keep_cancelled", &q.KeepCancelled, "how long cancelled and expired jobs are kept (default: as dead letters, or else 14d)"),
		Whole("keep_cancelled_count", &q.KeepCancelledCount, "how many of those are kept (default: as dead letters, or else 100000)"),
		Whole("keep_cancelled_bytes", &q.KeepCancelledBytes, "how many bytes of those are kept (default: as dead letters, or else 134217728)"),
		Whole("max_dead_letters", &q.MaxDeadLetters, "how many dead letters make the queue refuse the kinds and tenants that have most (default 100000)"),
		Whole("max_dead_letter_bytes", &q.MaxDeadLetterBytes, "how many bytes of dead letters do so (default 268435456)"),
		Duration("dedup", &q.Dedup, "the least time for which a chosen id deduplicates (default 1h)"),
		weight("tenant_weight", &q.TenantWeight, "the weight of each tenant that has none of its own (default 1)"),
		Whole("tenant_concurrency", &q.TenantConcurrency, "how many jobs of each tenant run at once, unless the tenant has its own limit (0: no limit)"),
		Decimal("tenant_rate", &q.TenantRate, "how many attempts of each tenant start each second (0: no limit)"),
		Whole("tenant_burst", &q.TenantBurst, "how many attempts of each tenant may start at once, under its rate (default 1)"),
		Whole("tenant_max_backlog", &q.TenantMaxBacklog, "how many unfinished jobs make a tenant full (0: no limit)"),
	}
}

// TenantFields are the settings of a tenant.
func TenantFields(t *wire.TenantSpec) []Field {
	return []Field{
		Text("name", &t.Name, ""),
		Text("queue", &t.Queue, ""),
		weight("weight", &t.Weight, "the tenant's share of the queue's slot time, relative to other tenants' weights; at least 1"),
		Whole("concurrency", &t.Concurrency, "how many of the tenant's jobs run at once (0: the queue's default)"),
		Decimal("rate", &t.Rate, "how many of its attempts start each second (0: the queue's default)"),
		Whole("burst", &t.Burst, "how many of its attempts may start at once, under the rate (0: the queue's default)"),
		Whole("max_backlog", &t.MaxBacklog, "how many unfinished jobs make the tenant full (0: the queue's default)"),
	}
}

// WorkFields are the settings of a job, wherever it is described.
func WorkFields(w *wire.Work) []Field {
	return []Field{
		Text("queue", &w.Queue, ""),
		Text("kind", &w.Kind, "the kind of job"),
		JSON("args", &w.Args, "the job's arguments, or @FILE"),
		Switch("workflow", &w.Workflow, "the job is the run of a workflow"),
		Text("tenant", &w.Tenant, "the customer that the job is for"),
		expiry("expires", &w.Expires, "when it is too late to start the job: this long after its enqueuing or its tick, or (not in a schedule) at this time"),
		Whole("priority", &w.Priority, "higher starts first"),
		Text("concurrency_key", &w.Key, "jobs that share it run one at a time"),
		Whole("key_limit", &w.KeyLimit, "how many jobs of the concurrency key run at once (default 1, in order)"),
		Duration("timeout", &w.Timeout, "the limit on each attempt"),
		Whole("max_attempts", &w.MaxAttempts, "how many attempts may fail (default 20)"),
		Duration("backoff", &w.Backoff, "the wait after the first failure, which doubles (default 1s)"),
		Duration("max_backoff", &w.MaxBackoff, "the longest wait (default 1h)"),
		Whole("max_lost", &w.MaxLost, "how many attempts may be lost with their worker (default 10)"),
		KindOrJob("on_failure", &w.OnFailure, `a job to enqueue if this job fails for good or expires: a kind, {"kind": …, "args": …}, or @FILE`),
		KindOrJob("on_cancel", &w.OnCancel, "a job to enqueue if this job is cancelled"),
	}
}

// NewJobFields are the settings of a job that is enqueued.
func NewJobFields(j *wire.NewJob) []Field {
	return slices.Concat([]Field{
		Text("id", &j.ID, "an id, which deduplicates; with --lines, the start of each: ID-1, ID-2, …"),
		Text("batch", &j.Batch, "a batch to join, which is opened if need be"),
		Instant("at", &j.At, "do not start before this time, in RFC 3339"),
		Duration("in", &j.In, "do not start for this long"),
	}, WorkFields(&j.Work), MergingFields(&j.Merging))
}

// MergingFields say how a job deals with an unfinished one like it.
func MergingFields(m *wire.Merging) []Field {
	return []Field{
		Text("unique_key", &m.UniqueKey, "enqueue nothing while an unfinished job has this key"),
		Switch("unique_args", &m.UniqueArgs, "enqueue nothing while an unfinished job has this kind, tenant and arguments"),
		Duration("debounce", &m.Debounce, "start once no job with its debounce key has been enqueued for this long"),
		Text("debounce_key", &m.DebounceKey, "the key by which it replaces a waiting job (default: the concurrency key)"),
		Duration("debounce_max", &m.DebounceMax, "the longest that the job's start is put off (default: ten times --debounce)"),
	}
}

// DialectHelp describes a schedule's dialect.
const DialectHelp = "read the expression as aws, quartz, spring or kubernetes does; or tenure, to say that our own reading is meant"

// CalendarFields are the settings of a calendar.
func CalendarFields(c *wire.CalendarSpec) []Field {
	return []Field{
		Text("name", &c.Name, ""),
		Text("queue", &c.Queue, ""),
		List("dates", &c.Dates, "dates such as 2027-12-25, and ranges of dates or of times, with .. between their ends"),
	}
}

// ScheduleFields are the settings of a schedule.
func ScheduleFields(s *wire.ScheduleSpec) []Field {
	return slices.Concat([]Field{
		Text("name", &s.Name, ""),
		Text("cron", &s.Cron, "five fields, six with seconds first, a macro such as @daily, '@every 90s', cron(…), rate(…) or RRULE:…"),
		Text("dialect", &s.Dialect, DialectHelp),
		Text("tz", &s.TZ, "an IANA zone, such as Europe/Berlin (default UTC)"),
		Text("calendar", &s.Calendar, "a calendar of the queue, on whose dates the schedule does not fire"),
		Text("blocked", &s.Blocked, "for a tick that the calendar blocks: skip it (default), or move it to the next or previous free day"),
	}, WorkFields(&s.Work), []Field{
		Instant("start", &s.Start, "no tick before this time"),
		Instant("end", &s.End, "no tick after this time"),
		Whole("max_ticks", &s.MaxTicks, "stop after this many ticks"),
		Duration("jitter", &s.Jitter, "delay each tick by up to this much"),
		Text("missed", &s.Missed, "which missed ticks to run: latest (default), skip or all"),
		Whole("max_missed", &s.MaxMissed, "how many missed ticks to run, with --missed all (default 100)"),
		Text("overlap", &s.Overlap, "at a tick while a job is unfinished: skip (default), allow, queue, replace or replace-idle"),
		Switch("start_paused", &s.StartPaused, "create the schedule paused, if it is new"),
	})
}

// TopicFields are the settings of a topic.
func TopicFields(t *wire.TopicSpec) []Field {
	return []Field{
		Text("name", &t.Name, ""),
		Duration("retention", &t.Retention, "how long events are kept (default 72h)"),
		Whole("max_events", &t.MaxEvents, "the cap on events (default 1000000)"),
		Whole("max_bytes", &t.MaxBytes, "the cap on the bytes of the events' payloads (default 268435456)"),
		Duration("dedup", &t.Dedup, "the least time for which a chosen id deduplicates (default 1h)"),
	}
}

// WebhookFields are the settings of a webhook.
func WebhookFields(w *wire.WebhookSpec) []Field {
	return []Field{
		Text("name", &w.Name, ""),
		Text("topic", &w.Topic, "the topic whose events it is sent"),
		Text("url", &w.URL, "where the events are posted"),
		Secret("secret", &w.Secret, "whsec_ and base64, a private key after whsk_, or @FILE (default: generated, and shown once)"),
		Text("signing", &w.Signing, "the kind of secret: hmac (default), or ed25519, for which the receiver holds only a public key"),
		List("types", &w.Types, "the types to send, such as order.*,user.deleted (default all)"),
		headers("headers", &w.Headers, "a header to add, or without a value to remove; can be repeated"),
		Position("start", &w.Start, "the first event to send"),
		Whole("parallel", &w.Parallel, "how many calls are under way at once (default 1, in order)"),
		Switch("ordered_by_key", &w.OrderedByKey, "keep the events of each ordering key in order; one that fails holds back only its key"),
		Whole("call_events", &w.CallEvents, "send up to this many events in each call, in an envelope (default 1, without one)"),
		Whole("call_bytes", &w.CallBytes, "the largest envelope (default 1048576)"),
		Duration("call_wait", &w.CallWait, "how long an event waits for others to join its call (default 0s)"),
		Duration("timeout", &w.Timeout, "the limit on each call (default 15s)"),
		Decimal("rate", &w.Rate, "how many calls start each second (0: no limit)"),
		Whole("window", &w.Window, "how many events a crash can repeat; --call-events can raise it (default 256)"),
		Whole("max_attempts", &w.MaxAttempts, "give an event up after this many calls (0: no limit)"),
		Duration("max_age", &w.MaxAge, "give an event up after failing for this long (default 24h)"),
		Duration("backoff", &w.Backoff, "the wait after the first failure, which doubles (default 1s)"),
		Duration("max_backoff", &w.MaxBackoff, "the longest wait (default 10m)"),
		Duration("disable_after", &w.DisableAfter, "disable the webhook after failing for this long (default 72h)"),
		Whole("max_backlog", &w.MaxBacklog, "give up the oldest events beyond this many (0: no limit)"),
		Text("alert_topic", &w.AlertTopic, "a topic that is told of events given up, and of disabling"),
		Whole("log_count", &w.LogCount, "how many entries the delivery log keeps (default 1000)"),
		Whole("log_bytes", &w.LogBytes, "how many bytes the delivery log keeps (default 262144, or 256 for each entry)"),
		Switch("no_log", &w.NoLog, "keep no delivery log"),
		Text("oauth_token_url", &w.TokenURL, "get a bearer token from this URL, by OAuth 2 client credentials"),
		Text("oauth_client_id", &w.ClientID, "the client's id"),
		Secret("oauth_client_secret", &w.ClientSecret, "the client's secret, or @FILE"),
		List("oauth_scopes", &w.Scopes, "the scopes to ask for"),
		Text("oauth_audience", &w.Audience, "the audience to ask for, if the provider needs one"),
	}
}
