package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/jobs/schema"
)

// This file checks and stores the options of expiry, uniqueness and debounce.

func (o Options) checkExpiry() error {
	err := errors.Join(check.Time("ExpiresAt", o.ExpiresAt), check.AtLeast("ExpiresAfter", o.ExpiresAfter, 0))
	wait := max(o.After, o.Debounce)
	switch {
	case !o.ExpiresAt.IsZero() && o.ExpiresAfter != 0:
		return check.Refuse("both ExpiresAt and ExpiresAfter are set")
	case !o.ExpiresAt.IsZero() && o.ExpiresAt.Unix() <= 0:
		return check.Refuse("ExpiresAt must be later than 1970")
	case !o.ExpiresAt.IsZero() && !o.ExpiresAt.After(o.At):
		return expiresTooSoon("ExpiresAt", o.ExpiresAt, o.At)
	case o.ExpiresAfter > 0 && o.ExpiresAfter <= wait:
		return check.Invalid(fmt.Errorf("ExpiresAfter is %v, and must be longer than the job's wait of %v", o.ExpiresAfter, wait))
	}
	return err
}

// checkExpiryAt is the part of the check that needs the time of enqueuing.
func checkExpiryAt(t *schema.Template, j *schema.Job) error {
	due := max(j.At, j.Enqueued)
	switch {
	case !j.HasExpired(due):
		return nil
	case t.ExpiresAt != 0:
		return expiresTooSoon("ExpiresAt", j.Expires.Time(), due.Time())
	}
	return expiresTooSoon("ExpiresAfter", j.Expires.Time(), due.Time())
}

func expiresTooSoon(field string, expires, due time.Time) error {
	return check.Invalid(fmt.Errorf("by its %s the job expires at %s, which must be later than its time, %s",
		field, expires.UTC().Format(time.RFC3339), due.UTC().Format(time.RFC3339)))
}

func (o Options) checkUnique() error {
	if o.UniqueKey != "" && o.UniqueArgs {
		return check.Refuse("both UniqueKey and UniqueArgs are set")
	}
	return unreserved("UniqueKey", o.UniqueKey)
}

// checkDebounce checks a whole job. A kind's defaults may leave the key to each of its jobs.
func (j Job) checkDebounce() error {
	switch {
	case j.Debounce == 0 && (j.DebounceKey != "" || j.DebounceMax != 0):
		return check.Refuse("DebounceKey or DebounceMax is set without Debounce")
	case j.Debounce == 0:
		return nil
	case j.DebounceKey == "" && j.Key == "":
		return check.Refuse("Debounce is set without a DebounceKey")
	case j.ID != "":
		return check.Refuse("both Debounce and ID are set: a debounced job takes the id of the one that is waiting")
	case !j.At.IsZero() || j.After != 0:
		return check.Refuse("Debounce is set with At or After, and itself says when the job starts")
	case j.KeyLimit > 1:
		return check.Refuse("Debounce is set with a KeyLimit above 1, so two of its jobs could run at once")
	case j.Batch != "":
		return check.Refuse("both Debounce and Batch are set")
	case j.UniqueKey != "" || j.UniqueArgs:
		return check.Refuse("Debounce is set with UniqueKey or UniqueArgs")
	}
	return errors.Join(
		check.AtLeast("Debounce", j.Debounce, time.Microsecond),
		check.AtLeast("DebounceMax", cmp.Or(j.DebounceMax, j.Debounce), j.Debounce),
		unreserved("DebounceKey", j.DebounceKey))
}

// addFlowControl gives a template the job's tenant, batch, expiry, uniqueness and debounce.
func (j Job) addFlowControl(t *schema.Template) {
	t.Tenant = j.Tenant
	t.Batch = j.Batch
	t.Workflow = j.Workflow
	t.ExpiresAt = stamp.Of(j.ExpiresAt)
	t.ExpiresAfter = j.ExpiresAfter
	t.Unique = j.UniqueKey
	if j.UniqueArgs {
		t.Unique = schema.UniqueArgsPrefix + schema.Digest(j.Kind, j.Tenant, string(lossless.Canonical(j.Args)))
	}
	if j.Debounce != 0 {
		t.Debounce = &schema.Debounce{Key: cmp.Or(j.DebounceKey, j.Key), Wait: j.Debounce, MaxWait: j.DebounceMax}
	}
}

// readFlowControl is the inverse of [Job.addFlowControl].
func (j *Job) readFlowControl(t *schema.Template) {
	j.Tenant = t.Tenant
	j.Batch = t.Batch
	j.Workflow = t.Workflow
	j.ExpiresAt = t.ExpiresAt.Time()
	j.ExpiresAfter = t.ExpiresAfter
	j.UniqueArgs = strings.HasPrefix(t.Unique, schema.UniqueArgsPrefix)
	if !j.UniqueArgs {
		j.UniqueKey = t.Unique
	}
	if d := t.Debounce; d != nil {
		j.DebounceKey = d.Key
		j.Debounce = d.Wait
		j.DebounceMax = d.MaxWait
	}
}
