package service

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/webhook"
)

// webhookSpecOf leaves out the secrets, the headers' values and the start.
func webhookSpecOf(s webhook.Spec) api.WebhookSpec {
	spec := bind.Out[api.WebhookSpec](s)
	spec.Secret = ""
	spec.ClientSecret = ""
	spec.Start = api.Position{}
	spec.Headers = slices.Sorted(maps.Keys(s.Headers))
	return spec
}

// webhookOf converts a status, and the error of a webhook that is corrupt.
func webhookOf(s webhook.Status, corrupt error) api.Webhook {
	w := bind.Out[api.Webhook](s.Info)
	w.WebhookSpec = masked(webhookSpecOf(s.Info.Spec), mask.ForScreen)
	w.Corrupt = problem(corrupt)
	w.Status = bind.Out[api.WebhookStatus](s)
	w.Status.State = stateOf(s, corrupt, time.Now())
	for i, a := range s.Attempts {
		w.Status.Attempts[i] = attemptOf(a)
	}
	return w
}

// stallPatience is how long an event may wait without any call succeeding.
const stallPatience = 10 * time.Second

func stateOf(s webhook.Status, corrupt error, now time.Time) api.WebhookState {
	patience := stallPatience + s.Info.CallWait
	if s.Info.Rate > 0 {
		patience += time.Duration(float64(time.Second) / s.Info.Rate)
	}
	switch {
	case corrupt != nil:
		return api.WebhookCorrupt
	case s.Info.Disabled != "":
		return api.WebhookDisabled
	case s.Info.Paused:
		return api.WebhookPaused
	case s.Token == 0:
		return api.WebhookLeaderless
	case s.Blocked != "":
		return api.WebhookBlocked
	case s.Failing != "":
		return api.WebhookFailing
	case !s.WaitingSince.IsZero() && now.Sub(s.WaitingSince) > patience && now.Sub(s.LastSuccess) > patience:
		return api.WebhookStalled
	}
	return api.WebhookActive
}

func attemptOf(a webhook.Attempt) api.Attempt {
	a.Duration = a.Duration.Round(100 * time.Microsecond)
	attempt := bind.Out[api.Attempt](a)
	attempt.Succeeded = a.Succeeded()
	return attempt
}

func logEntryOf(e webhook.LogEntry, _ error) api.LogEntry {
	entry := bind.Out[api.LogEntry](e)
	entry.Attempt = attemptOf(e.Attempt)
	return entry
}

// secretOf takes what the library returns for a webhook's receiver.
func secretOf(name, forReceiver string) api.Secret {
	if strings.HasPrefix(forReceiver, "whpk_") {
		return api.Secret{Name: name, PublicKey: forReceiver}
	}
	return api.Secret{Name: name, Secret: forReceiver}
}
