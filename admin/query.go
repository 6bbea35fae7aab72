package admin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/wire"
)

// A query is what a read was asked. It has fields for the keys that many routes take.
type query struct {
	url.Values
	queue, topic, name, id string
	search, after          string
	timeout                time.Duration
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
		Values: values,
		queue:  values.Get("queue"),
		topic:  values.Get("topic"),
		name:   values.Get("name"),
		id:     values.Get("id"),
		search: values.Get("search"),
		after:  values.Get("after"),
		offset: number("offset", "0", 0, math.MaxInt32),
		limit:  number("limit", "50", 1, maxPage),
	}
	var timeout wire.Duration
	if bad := timeout.UnmarshalText([]byte(cmp.Or(values.Get("timeout"), "20s"))); bad != nil || timeout < 0 || time.Duration(timeout) > maxPoll {
		err = errors.Join(err, fmt.Errorf("timeout must be a duration from 0s to %v", maxPoll))
	}
	q.timeout = time.Duration(timeout)
	return q, check.Invalid(err)
}

// choices is the values that a query has for a key. If there are none, it stands for all.
type choices[T ~string] []T

func (c choices[T]) has(value T) bool { return len(c) == 0 || slices.Contains(c, value) }

func choose[T ~string](q query, key string, allowed ...T) (chosen choices[T], _ error) {
	for _, value := range q.Values[key] {
		if !slices.Contains(allowed, T(value)) {
			return nil, check.Invalid(fmt.Errorf("%s is %.40q, and must be one of %q", key, value, allowed))
		}
		chosen = append(chosen, T(value))
	}
	return chosen, nil
}
