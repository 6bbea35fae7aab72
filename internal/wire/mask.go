package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

// Masked hides what may be secret in the webhook's URLs. A put takes that for what is stored.
func (w WebhookSpec) Masked(level mask.Level) WebhookSpec {
	w.URL = mask.URL(w.URL, level)
	w.TokenURL = mask.URL(w.TokenURL, level)
	return w
}

// Masked hides what may be secret in a job that calls a URL, and in such follow-ups. [Work.Restored] is its inverse.
func (w Work) Masked(level mask.Level) Work {
	if request, ok := w.request(); ok {
		shown := request
		shown.URL = mask.URL(request.URL, level)
		shown.Headers = maps.Clone(request.Headers)
		for name := range shown.Headers {
			if !strings.EqualFold(name, "Content-Type") {
				shown.Headers[name] = mask.Hidden
			}
		}
		w.setRequest(request, shown)
	}
	for _, next := range []**NewJob{&w.OnFailure, &w.OnCancel} {
		if *next != nil {
			*next = new(**next)
			(*next).Work = (*next).Masked(level)
		}
	}
	return w
}

// Restored fills in what is hidden from the work that is stored.
func (w Work) Restored(stored Work) (Work, error) {
	var err error
	if given, ok := w.request(); ok {
		old, _ := stored.request()
		var whole httpjob.Request
		whole, err = restoreRequest(given, old)
		w.setRequest(given, whole)
		if restored, _ := w.request(); reflect.DeepEqual(restored, old) && !reflect.DeepEqual(restored, given) {
			w.Args = stored.Args // as they were written
		}
	}
	var badOnFailure, badOnCancel error
	w.OnFailure, badOnFailure = w.OnFailure.restored(stored.OnFailure)
	w.OnCancel, badOnCancel = w.OnCancel.restored(stored.OnCancel)
	return w, errors.Join(err, badOnFailure, badOnCancel)
}

func (n *NewJob) restored(stored *NewJob) (_ *NewJob, err error) {
	if n == nil {
		return nil, nil
	}
	whole := *n
	whole.Work, err = n.Restored(cmp.Or(stored, &NewJob{}).Work)
	return &whole, err
}

func restoreRequest(given, old httpjob.Request) (whole httpjob.Request, err error) {
	whole = given
	whole.URL, err = mask.RestoreURL(given.URL, old.URL)
	whole.Headers = maps.Clone(given.Headers)
	for name, value := range given.Headers {
		stored, isStored := old.Headers[name]
		switch {
		case value != mask.Hidden:
		case isStored && mask.SameOrigin(given.URL, old.URL):
			whole.Headers[name] = stored
		default:
			err = check.Invalid(fmt.Errorf("header %.40q is %q, which keeps what is stored for the same host, and nothing is: give the real one", name, mask.Hidden))
		}
	}
	return whole, err
}

// request reports false unless the job calls a URL.
func (w *Work) request() (request httpjob.Request, ok bool) {
	ok = w.Kind == httpjob.Kind.Name() && json.Unmarshal(w.Args, &request) == nil
	if len(request.Body) > 0 {
		request.Body = lossless.Canonical(request.Body)
	}
	return request, ok
}

// setRequest leaves the arguments as they were written, unless they change.
func (w *Work) setRequest(was, next httpjob.Request) {
	if next.URL == was.URL && maps.Equal(next.Headers, was.Headers) {
		return
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(w.Args, &fields) // they have been decoded once
	for key := range fields {
		switch strings.ToLower(key) {
		case "url":
			fields[key], _ = lossless.Encode(next.URL, nil) // strings can always be written
		case "headers":
			fields[key], _ = lossless.Encode(next.Headers, nil)
		}
	}
	w.Args, _ = lossless.Encode(fields, nil)
}

// RestoredSchedule converts a schedule to put, with what is hidden in it filled in from the one that is stored.
func RestoredSchedule(ctx context.Context, jobs *scheduler.Scheduler, s ScheduleSpec) (_ scheduler.Schedule, err error) {
	if _, hidden := s.Restored(Work{}); hidden == nil {
		return s.Schedule(), nil
	}
	stored, err := jobs.Queue(s.Queue).Schedule(s.Name).Get(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return scheduler.Schedule{}, err
	}
	s.Work, err = s.Restored(workOf(stored.Job))
	return s.Schedule(), err
}
