package journal

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/faults/check"
)

// A Receiver records the calls of the load's webhooks.
type Receiver struct {
	Journal *Journal
	Delay   time.Duration // the longest that it takes to answer
}

type sentEvent struct {
	ID      string `json:"id"`
	Number  int64  `json:"number"`
	Payload []byte `json:"data_base64"`
}

// ServeHTTP is slow enough for backlogs to form, and fails some
// calls.
func (rc Receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	verifier, _ := standard.NewWebhook(check.Secret) // which is well formed
	number, _ := strconv.ParseInt(r.Header.Get("Tenure-Event-Number"), 10, 64)
	token, _ := strconv.ParseInt(r.Header.Get("Tenure-Token"), 10, 64)
	a := check.Arrival{
		Webhook: r.Header.Get("Tenure-Webhook"),
		Path:    r.URL.Path,
		Token:   token,
		Signed:  verifier.Verify(body, r.Header) == nil,
	}
	a.Accepted = rand.IntN(30) != 0 && a.Webhook != check.Dead && (a.Webhook != "lasting-picky" || number%10 != 0)
	envelope := struct{ Events []sentEvent }{}
	if json.Unmarshal(body, &envelope) != nil { // the payload of a single event is no JSON
		envelope.Events = []sentEvent{{ID: r.Header.Get("Webhook-Id"), Number: number, Payload: body}}
	}
	rc.Journal.edit(func(h *check.History) {
		a.Call = int64(len(h.Arrivals)) + 1
		for _, e := range envelope.Events {
			a.ID = e.ID
			a.Number = e.Number
			a.Body = string(e.Payload)
			h.Arrivals = append(h.Arrivals, a)
		}
	})
	backoff.Sleep(r.Context(), rand.N(rc.Delay))
	if !a.Accepted {
		w.WriteHeader(http.StatusInternalServerError)
	}
}
