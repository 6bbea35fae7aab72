package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
)

func TestMain(m *testing.M) { Main(m) }

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// The steps are those of docs/guides/tutorial.md.
func TestTutorial(t *testing.T) {
	logged := make(lines, 100)
	log.SetOutput(logged)
	defer log.SetOutput(os.Stderr)
	etcd, ctx := Start(t), Context(t)
	queue := Must(scheduler.New(etcd.Store("operator"), scheduler.Config{}))(t).Queue("")
	t.Setenv("TENURE_ENDPOINTS", etcd.Endpoint())
	address := "127.0.0.1:0"
	start := func() (stop func() error) {
		listener := Must(new(net.ListenConfig).Listen(ctx, "tcp", address))(t)
		address = listener.Addr().String()
		return Run(t, func(ctx context.Context) error { return run(ctx, listener) })
	}
	post := func(path string) {
		req := Must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+path, http.NoBody))(t)
		req.Close = true
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		require.Equal(t, http.StatusOK, resp.StatusCode)
	}

	stop := start()
	post("/users/ann")
	post("/users/ann")
	require.Contains(t, Receive(t, logged), `sending "Welcome" to "ann"`)

	Must(queue.Schedule("daily-report").Trigger(ctx))(t)
	require.Contains(t, Receive(t, logged), `to "board"`)

	post("/orders/o-1")
	require.Contains(t, Receive(t, logged), `charging "o-1"`)
	require.NoError(t, stop())
	start()
	post("/orders/o-1/shipped/DHL-7")
	require.Contains(t, Receive(t, logged), `the partner got order.shipped: "o-1"`)
	require.Equal(t, "DHL-7", Must(fulfil.Wait(ctx, queue.Job("o-1")))(t))

	post("/orders/o-2")
	require.Contains(t, Receive(t, logged), `charging "o-2"`)
	require.NoError(t, queue.Job("o-2").Cancel(ctx))
	require.Contains(t, Receive(t, logged), `refunding "o-2"`)
}
