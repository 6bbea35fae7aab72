package admin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/check"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

// A query is what a read can be asked.
type query struct {
	queue, topic, name, id string
	kind, schedule, search string
	tenant, batch          string
	webhook, eventType     string
	outcome                webhook.Outcome
	since, until           time.Time
	timeout                time.Duration
	states                 []scheduler.State
	after                  string
	offset, limit          int
}

// parseQuery refuses the keys that a route does not take, so that a later release
// can give them a meaning.
func parseQuery(r *http.Request, keys []string) (q query, err error) {
	values := r.URL.Query()
	for key := range values {
		if !slices.Contains(keys, key) {
			return q, check.Invalid(fmt.Errorf("the query has %.40q, and this route takes only %q", key, keys))
		}
	}
	number := func(name, otherwise string, least, most int) int {
		n, bad := strconv.Atoi(cmp.Or(values.Get(name), otherwise))
		if bad != nil || n < least || n > most {
			err = errors.Join(err, fmt.Errorf("%s must be a number from %d to %d", name, least, most))
		}
		return n
	}
	q = query{
		queue:     values.Get("queue"),
		topic:     values.Get("topic"),
		name:      values.Get("name"),
		id:        values.Get("id"),
		kind:      values.Get("kind"),
		schedule:  values.Get("schedule"),
		tenant:    values.Get("tenant"),
		batch:     values.Get("batch"),
		webhook:   values.Get("webhook"),
		eventType: values.Get("type"),
		outcome:   webhook.Outcome(values.Get("outcome")),
		search:    values.Get("search"),
		after:     values.Get("after"),
		offset:    number("offset", "0", 0, math.MaxInt32),
		limit:     number("limit", "50", 1, maxPage),
	}
	var timeout wire.Duration
	if bad := timeout.UnmarshalText([]byte(cmp.Or(values.Get("timeout"), "20s"))); bad != nil || timeout < 0 || time.Duration(timeout) > maxPoll {
		err = errors.Join(err, fmt.Errorf("timeout must be a duration from 0s to %v", maxPoll))
	}
	q.timeout = time.Duration(timeout)
	states, badState := wire.ParseStates(values["state"])
	q.states = states
	var badSince, badUntil error
	q.since, badSince = wire.ParsePast("since", values.Get("since"), time.Now())
	q.until, badUntil = wire.ParsePast("until", values.Get("until"), time.Now())
	return q, errors.Join(check.Invalid(err), badState, badSince, badUntil)
}
