package webhook

import (
	"context"
	"iter"
	"time"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/hooks/schema"
)

// An EventFilter selects events of a topic. The zero value selects all.
type EventFilter struct {
	// After is the number of the last event of the previous page.
	After int64
	// Labels, if not empty, must all be among the event's.
	Labels Labels
	// Since and Until, unless they are zero, bound [EventInfo.Time]. Both are included.
	Since, Until time.Time
}

func (f EventFilter) check() error {
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		return check.Refuse("the times run backwards: Until is before Since")
	}
	return label.Check("Labels", f.Labels)
}

// Events yields the retained events whose numbers are above after, in order, up to
// the one that was last when it began. It reads as it goes. An error ends it.
func (t TopicRef) Events(ctx context.Context, after int64) iter.Seq2[EventInfo, error] {
	return t.Select(ctx, EventFilter{After: after})
}

// Select is [TopicRef.Events] for those that match.
func (t TopicRef) Select(ctx context.Context, f EventFilter) iter.Seq2[EventInfo, error] {
	return func(yield func(EventInfo, error) bool) {
		info, err := t.Get(ctx)
		if err != nil {
			yield(EventInfo{}, err)
			return
		}
		next, last, err := t.bounds(ctx, f, info)
		for err == nil && next <= last {
			var messages []schema.Message
			messages, next, err = t.fetchMatching(ctx, next, last, label.Of(f.Labels))
			for _, m := range messages {
				if !m.Gone && !m.IsDeleted() && !yield(t.newEventInfo(ctx, m), nil) {
					return
				}
			}
		}
		if err != nil {
			yield(EventInfo{}, t.wrap("list the events of", err))
		}
	}
}

// bounds returns the numbers between which the matches are, both included.
func (t TopicRef) bounds(ctx context.Context, f EventFilter, info TopicInfo) (first, last int64, err error) {
	first = max(info.First-1, min(f.After, info.Last)) + 1
	last = info.Last
	now := t.r.now()
	err = f.check()
	if err == nil && !f.Since.IsZero() {
		first, err = t.log().Search(ctx, first, last, func(e schema.Event) bool { return e.TimeAt(now) >= stamp.NotBefore(f.Since) })
	}
	if err == nil && !f.Until.IsZero() {
		last, err = t.log().Search(ctx, first, last, func(e schema.Event) bool { return e.TimeAt(now) > stamp.Of(f.Until) })
		last--
	}
	return first, last, err
}

// fetchMatching reads some of the events that have the labels, and returns the number at which to go on.
func (t TopicRef) fetchMatching(ctx context.Context, from, to int64, labels label.Set) (_ []schema.Message, next int64, _ error) {
	if len(labels) == 0 {
		fetched, err := t.log().Fetch(ctx, from, to, nil, schema.Segment{})
		return fetched.Messages, from + int64(len(fetched.Messages)), err
	}
	numbers, upTo, err := t.log().Labelled(ctx, from, to, labels)
	var messages []schema.Message
	size := 0
	for _, number := range numbers {
		if size > history.PageBytes {
			return messages, number, nil
		}
		fetched, err := t.log().Fetch(ctx, number, number, nil, schema.Segment{})
		if err != nil {
			return nil, 0, err
		}
		messages = append(messages, fetched.Messages[0])
		size += len(fetched.Messages[0].Payload)
	}
	return messages, upTo + 1, err
}
