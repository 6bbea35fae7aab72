package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/base/seq"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

func TestMain(m *testing.M) { Main(m) }

func serve(t *testing.T, st *store.Store) (_ *client.Client, stop func() error) {
	handler := Must(admin.New(st, admin.Config{Writes: true}))(t)
	stop = Run(t, handler.Run)
	c := clientOf(t, handler)
	Must(client.Call(Context(t), c, api.Overview, api.Nothing{}))(t)
	return c, stop
}

func clientOf(t *testing.T, handler http.Handler) *client.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return Must(client.New(client.Config{Server: server.URL, Transport: server.Client().Transport}))(t)
}

func TestEveryDoorGivesAKindItsDefaults(t *testing.T) {
	t.Parallel()
	st, ctx := Start(t).Store("a"), Context(t)
	c, _ := serve(t, st)
	jobs := Must(scheduler.New(st, scheduler.Config{}))(t)
	kind := scheduler.NewKind[int]("sync").With(scheduler.Options{
		Queue: "crm", Key: "crm", KeyLimit: 2, UniqueArgs: true, Priority: 3, MaxLost: 2, Tenant: "acme", ExpiresAfter: time.Hour,
		OnFailure: new(scheduler.NewKind[int]("alert").Job(9)),
	})
	require.NoError(t, scheduler.Handle(jobs, kind, func(context.Context, *scheduler.Attempt, int) error { return nil }))
	require.NoError(t, jobs.Queue("crm").Pause(ctx))
	Run(t, jobs.Run)
	Until(t, "the defaults are stored", func() bool { return Must(jobs.Defaults(ctx, "sync"))(t).Queue != "" })

	inGo := Must(Must(jobs.Enqueue(ctx, kind.Job(1)))(t).Get(ctx))(t)
	bare := func(args string) api.NewJob {
		return api.NewJob{Work: api.Work{Kind: "sync", Args: json.RawMessage(args)}}
	}
	require.Equal(t, api.Receipt{ID: inGo.ID, Outcome: "duplicate", Queue: "crm"}, Must(client.Call(ctx, c, api.JobsEnqueue, bare("1")))(t))

	overHTTP := Must(jobs.Queue("crm").Job(Must(client.Call(ctx, c, api.JobsEnqueue, bare("2")))(t).ID).Get(ctx))(t)
	overHTTP.ID, overHTTP.At, overHTTP.ExpiresAt = inGo.ID, inGo.At, inGo.ExpiresAt
	require.Equal(t, inGo.Options, overHTTP.Options)

	_, err := client.Call(ctx, c, api.SchedulesPut, api.ScheduleSpec{Name: "s", Cron: "@daily", Work: bare("3").Work})
	require.ErrorContains(t, err, `belongs to queue "crm"`)
}

func TestErrorsHaveACodeAndNameTheGoField(t *testing.T) {
	t.Parallel()
	ctx := Context(t)
	c, _ := serve(t, Start(t).Store("a"))
	_, err := client.Call(ctx, c, api.SchedulesPut, api.ScheduleSpec{Name: "s", Cron: "@daily", Work: api.Work{Kind: "k", MaxLost: -1}})
	failure, _ := errors.AsType[*api.Error](err)
	require.Equal(t, api.Invalid, failure.Code)
	require.Equal(t, "max_lost", failure.Field)
	require.ErrorContains(t, err, "MaxLost is -1")
	require.ErrorIs(t, err, store.ErrInvalid)

	_, err = client.Call(ctx, c, api.QueuesPut, api.QueueSpec{Name: "q", KeepFailedCount: -1})
	require.ErrorContains(t, err, "KeepFailedCount is -1")

	Must(c.Enqueue(ctx, scheduler.Job{Kind: "k", Options: scheduler.Options{ID: "j"}}))(t)
	_, err = c.Enqueue(ctx, scheduler.Job{Kind: "other", Options: scheduler.Options{ID: "j"}})
	require.ErrorIs(t, err, scheduler.ErrIDTaken)
	_, err = client.Call(ctx, c, api.QueuesDelete, api.QueueDeletion{Named: api.Named{Name: "default"}})
	require.Equal(t, api.HasWork, api.CodeOf(err))
	require.Equal(t, http.StatusConflict, api.HasWork.Status())
	Must(client.Call(ctx, c, api.JobsCancel, api.JobRef{JobName: api.JobName{ID: "j"}}))(t)
	require.Equal(t, scheduler.Cancelled, Must(c.Wait(ctx, "", "j"))(t).State)
}

func TestAnAnswerThatIsNotTenuresSaysWhetherAWriteMayHaveHappened(t *testing.T) {
	t.Parallel()
	ctx, job := Context(t), scheduler.Job{Kind: "k"}
	answering := func(status int) *client.Client {
		return clientOf(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(status)
		}))
	}
	_, err := answering(http.StatusBadGateway).Enqueue(ctx, job)
	require.ErrorIs(t, err, store.ErrUnknown)
	_, err = answering(http.StatusBadGateway).Wait(ctx, "", "j")
	require.ErrorIs(t, err, store.ErrUnavailable)
	for _, status := range []int{http.StatusOK, http.StatusFound} {
		_, err = answering(status).Enqueue(ctx, job)
		require.ErrorContains(t, err, "not as Tenure does")
	}
	_, err = clientOf(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })).Enqueue(ctx, job)
	require.ErrorIs(t, err, store.ErrUnknown)

	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, err = answering(http.StatusOK).Wait(ended, "", "j")
	require.ErrorIs(t, err, context.Canceled)
}

func TestListsAreReadToTheirEndAndPayloadsByteForByte(t *testing.T) {
	t.Parallel()
	st, ctx := Start(t).Store("a"), Context(t)
	c, _ := serve(t, st)
	jobs := make([]api.NewJob, 2100)
	for i := range jobs {
		jobs[i].Work = api.Work{Kind: "k", Tenant: fmt.Sprint(i)}
	}
	Must(client.Call(ctx, c, api.JobsEnqueueMany, api.ManyJobs{Jobs: jobs}))(t)
	require.Len(t, Must(seq.Collect(client.All(ctx, c, api.JobsList, api.JobQuery{Whole: true}), 0))(t), 2100)
	require.Len(t, Must(seq.Collect(client.All(ctx, c, api.TenantsList, api.TenantQuery{}), 0))(t), 2100)
	require.Len(t, Must(seq.Collect(client.All(ctx, c, api.TenantsList, api.TenantQuery{Searching: api.Searching{Paging: api.Paging{Limit: 500}}}), 0))(t), 2100)

	payload := []byte(`{ "b": 1,  "a": "<" }`)
	id := Must(c.Publish(ctx, webhook.Event{Topic: "t", Type: "x", Payload: payload}))(t).ID
	require.Equal(t, payload, Must(Must(webhook.New(st, webhook.Config{}))(t).Topic("t").Event(ctx, id))(t).Payload)
}

// heldAction starts to cancel 3,000 jobs on a node whose reads of jobs are held, and returns a client of another node.
func heldAction(caller context.Context, t *testing.T, background bool) (other *client.Client, id string, release func(), stopNode func() error) {
	etcd, ctx := Start(t), Context(t)
	var holding atomic.Bool
	released := make(chan struct{})
	holdReads := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if holding.Load() && strings.Contains(fmt.Sprint(req), "/jobs/") {
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
		return next(ctx, method, req, reply, cc, opts...)
	})
	c, stopNode := serve(t, Open(t, Dial(t, clientv3.Config{Endpoints: []string{etcd.Endpoint()}, DialOptions: []grpc.DialOption{holdReads}}), store.Config{Timeout: Patience}))
	other, _ = serve(t, etcd.Store("b"))
	Must(client.Call(ctx, c, api.JobsEnqueueMany, api.ManyJobs{Jobs: slices.Repeat([]api.NewJob{{Work: api.Work{Kind: "k"}}}, 3000)}))(t)

	holding.Store(true)
	answered := Go(func() error {
		_, err := client.Call(caller, c, api.JobsCancelAll, api.Selection{Filter: api.Filter{Kind: "k"}, Long: api.Long{Background: background}})
		return err
	})
	if background {
		require.NoError(t, Receive(t, answered))
	}
	Until(t, "the other node lists the action", func() bool {
		for _, action := range Must(client.Call(ctx, other, api.ActionsList.Operation, api.Paging{}))(t).Items {
			id = action.ID
		}
		return id != ""
	})
	return other, id, func() { close(released) }, stopNode
}

func outcomeOf(t *testing.T, c *client.Client, id string) (action api.Action) {
	Until(t, "the action ends", func() bool {
		action = Must(client.Call(Context(t), c, api.ActionsGet, api.ActionName{ID: id}))(t)
		return action.State != api.ActionRunning
	})
	return action
}

func TestAnActionGoesOnWithoutItsCaller(t *testing.T) {
	t.Parallel()
	caller, leave := context.WithCancel(Context(t))
	other, id, release, _ := heldAction(caller, t, false)
	leave()
	release()
	action := outcomeOf(t, other, id)
	require.Equal(t, api.ActionSucceeded, action.State)
	require.EqualValues(t, 3000, action.Count)
}

func TestAnotherNodeCanStopAnAction(t *testing.T) {
	t.Parallel()
	other, id, _, _ := heldAction(Context(t), t, true)
	Must(client.Call(Context(t), other, api.ActionsStop, api.ActionName{ID: id}))(t)
	require.Equal(t, api.ActionStopped, outcomeOf(t, other, id).State)
	_, err := client.Call(Context(t), other, api.ActionsStop, api.ActionName{ID: id})
	require.Equal(t, api.WrongState, api.CodeOf(err))
}

func TestAnActionSaysThatItsNodeHasStopped(t *testing.T) {
	t.Parallel()
	other, id, _, stopNode := heldAction(Context(t), t, true)
	require.NoError(t, stopNode())
	action := outcomeOf(t, other, id)
	require.Equal(t, api.ActionInterrupted, action.State)
	require.Contains(t, action.Error, "start the action again")
}
