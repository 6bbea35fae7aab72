package webhook_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/webhook"
)

func TestAReceiverThatIsDownOvernightGetsEverythingInOrderWhileNodesComeAndGo(t *testing.T) {
	etcd, n := single(t)
	ctx := Context(t)
	morning := n.clock.Now().Add(10 * time.Hour)
	var mu sync.Mutex
	var published, received []string
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if n.clock.Now().Before(morning) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		received = append(received, r.Header.Get("Webhook-Id"))
	}))
	t.Cleanup(receiver.Close)
	Must(n.Create(ctx, webhook.Spec{Name: "crm", Topic: "orders", URL: receiver.URL}))(t)

	nodes := []*node{n, n.peer(etcd, "b").run(), n.peer(etcd, "c").run()}
	for hour := range 10 {
		published = append(published, fmt.Sprint("e", hour))
		Must(n.Publish(ctx, webhook.Event{Topic: "orders", Type: "t", ID: published[hour], Payload: []byte("{}")}))(t)
		n.until("it waits to try again", func(s webhook.Status) bool { return s.NextAttempt.After(n.clock.Now()) })
		require.NoError(t, nodes[0].stop())
		nodes = append(nodes[1:], n.peer(etcd, fmt.Sprint("node-", hour)).run())
		n.clock.Advance(time.Hour)
	}
	status := n.cursorAt(10)
	require.Zero(t, status.GivenUp)
	require.Empty(t, status.Info.Disabled)
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, published, slices.Compact(received))
}
