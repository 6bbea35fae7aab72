package service

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/lossless"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/scheduler"
)

// prepareToShow hides what may be secret in a job that calls a URL, and in such follow-ups. [restore] is its inverse.
func prepareToShow(work *api.Work, level mask.Level) {
	for w := range work.All() {
		w.Queue = cmp.Or(w.Queue, scheduler.DefaultQueue)
		w.Args = asJSON(w.Args)
		request, isCall := requestOf(w)
		if !isCall {
			continue
		}
		shown := request
		shown.URL = mask.URL(request.URL, level)
		shown.Headers = maps.Clone(request.Headers)
		for name := range shown.Headers {
			if !strings.EqualFold(name, "Content-Type") {
				shown.Headers[name] = mask.Hidden
			}
		}
		setRequest(w, request, shown)
	}
}

// restore fills in what is hidden from the work that is stored.
func restore(w, stored *api.Work) (err error) {
	if given, isCall := requestOf(w); isCall {
		old, _ := requestOf(stored)
		var whole httpjob.Request
		whole, err = restoreRequest(given, old)
		setRequest(w, given, whole)
		if restored, _ := requestOf(w); reflect.DeepEqual(restored, old) && !reflect.DeepEqual(restored, given) {
			w.Args = stored.Args // as they were written
		}
	}
	return errors.Join(err, restoreFollowUp(w.OnFailure, stored.OnFailure), restoreFollowUp(w.OnCancel, stored.OnCancel))
}

func restoreFollowUp(job, stored *api.NewJob) error {
	if job == nil {
		return nil
	}
	return restore(&job.Work, &cmp.Or(stored, &api.NewJob{}).Work)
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

// requestOf reports false unless the job calls a URL.
func requestOf(w *api.Work) (request httpjob.Request, ok bool) {
	ok = w.Kind == httpjob.Kind.Name() && json.Unmarshal(w.Args, &request) == nil
	if len(request.Body) > 0 {
		request.Body = lossless.Canonical(request.Body)
	}
	return request, ok
}

// setRequest leaves the arguments as they were written, unless they change.
func setRequest(w *api.Work, was, next httpjob.Request) {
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

// masked hides what may be secret in a webhook's URLs. A put takes that for what is stored.
func masked(w api.WebhookSpec, level mask.Level) api.WebhookSpec {
	w.URL = mask.URL(w.URL, level)
	w.TokenURL = mask.URL(w.TokenURL, level)
	return w
}
