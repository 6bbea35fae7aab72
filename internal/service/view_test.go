package service

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/service/health"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/webhook"
)

func TestDeepStoredValuesPrintAtABoundedCost(t *testing.T) {
	for _, depth := range []int{30, 1000, 9998, 9999} {
		deep := json.RawMessage(strings.Repeat("[", depth) + strings.Repeat("]", depth))
		job := jobOf(scheduler.JobInfo{Job: scheduler.Job{Args: deep, Options: scheduler.Options{OnFailure: &scheduler.Job{Args: deep}}}, Result: deep}, nil)
		event := eventOf(webhook.EventInfo{Event: webhook.Event{Payload: deep}}, nil)
		out, err := show.JSON([]any{job, event}, "  ")
		require.NoError(t, err)
		require.True(t, json.Valid(out))
		require.Less(t, len(out), 10_000+5*len(deep))
	}
}

func TestWebhookIsStalledOnlyIfNothingGetsThrough(t *testing.T) {
	now := time.Now()
	judge := func(s webhook.Status) string {
		s.Token, s.Lag = 1, 5
		for _, f := range health.Webhook(webhookOf(s, nil), now) {
			return string(f.Level) + ": " + f.Finding
		}
		return ""
	}
	long := now.Add(-time.Minute)
	require.Empty(t, judge(webhook.Status{WaitingSince: now}))
	require.Empty(t, judge(webhook.Status{WaitingSince: long, LastSuccess: now}))
	require.Empty(t, judge(webhook.Status{WaitingSince: long, Info: webhook.Info{Spec: webhook.Spec{Rate: 0.001}}}))
	require.Contains(t, judge(webhook.Status{WaitingSince: long, LastSuccess: long}), "problem: it is stalled, 5 behind: event 1 has waited for 1m")
}
