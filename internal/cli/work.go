package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/gateway/remote"
	"github.com/tenure/tenure/internal/gateway/wire"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/runner"
	"github.com/tenure/tenure/internal/service/address"
	"github.com/tenure/tenure/scheduler"
)

// A worker is the flags of "work".
type worker struct {
	process
	queue                             string
	capacity                          int
	grace, timeout, snooze, killAfter api.Duration
	url, secret                       string
}

func (a *app) workCommand() *cobra.Command {
	w := &worker{process: process{app: a}}
	cmd := &cobra.Command{
		Use:   "work KIND {-- COMMAND [ARG...] | --url URL}",
		Short: "Work jobs of one kind with a command, or with your own HTTP service",
		Long: fmt.Sprintf(`Work jobs of one kind with a command, or with your own HTTP service.

A command gets the job's arguments as JSON on standard input, and variables such as
TENURE_JOB_ID. Exit 0 succeeds, with standard output as the result. Exit %d fails for
good, and %d tries again later. Any other is a failure, which is retried.

A service is posted each job, signed as webhooks are. 2xx succeeds, with the body as the
result. 408, 409, 425, 429 and 5xx are retried, as is 413 with Retry-After. Any other
status fails for good.

With --server it is a remote worker, which needs the key of a worker, and no access to etcd.`, runner.ExitPermanent, runner.ExitSnooze),
		Example: "  tenure work resize --capacity 4 -- python3 resize.py\n  tenure work resize --url http://127.0.0.1:9000/jobs --secret @secret.txt",
		RunE: func(cmd *cobra.Command, args []string) error {
			hasCommand := cmd.ArgsLenAtDash() == 1 && len(args) > 1
			if !hasCommand && len(args) != 1 || hasCommand == (w.url != "") {
				return errors.New("usage: tenure work KIND -- COMMAND [ARG...], or: tenure work KIND --url URL")
			}
			return w.work(cmd.Context(), args[0], args[1:])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&w.queue, "queue", scheduler.DefaultQueue, "the queue")
	flags.IntVar(&w.capacity, "capacity", 10, "how many jobs run at once")
	flags.TextVar(&w.grace, "grace", api.Duration(20*time.Second), "the `duration` that running jobs get to finish when this worker stops")
	flags.TextVar(&w.timeout, "timeout", api.Duration(0), "the `duration` of each attempt at a job that has no timeout of its own; 0s means no limit")
	flags.TextVar(&w.snooze, "snooze", api.Duration(time.Minute), fmt.Sprintf("the `duration` that a job waits after its command exits with %d; this uses up no attempt", runner.ExitSnooze))
	flags.TextVar(&w.killAfter, "kill-after", api.Duration(2*time.Second), "the `duration` from TERM to KILL")
	flags.StringVar(&w.url, "url", "", "post each job to this `URL`, instead of running a command")
	flags.StringVar(&w.secret, "secret", "", "what signs those calls: whsec_ and base64, or @FILE")
	flags.StringVar(&w.listen, "listen", "", "an address for /metrics, /healthz and /readyz; off loopback it needs --token-file")
	w.declare(cmd)
	nameVariables(flags)
	return cmd
}

func (w *worker) work(ctx context.Context, name string, command []string) error {
	const least = api.Duration(time.Millisecond)
	err := errors.Join(
		w.checkFlags(),
		check.Name("the kind", name),
		check.AtLeast("--capacity", w.capacity, 1),
		check.AtLeast("--grace", w.grace, 0),
		check.AtLeast("--timeout", w.timeout, 0),
		check.AtLeast("--snooze", w.snooze, least),
		check.AtLeast("--kill-after", w.killAfter, least))
	if err != nil {
		return err
	}
	handle, closer, err := w.newHandler(command)
	if err != nil {
		return err
	}
	defer closer.Close()
	begin := w.beginAsNode
	if w.server != "" {
		begin = w.beginAsRemote
	}
	if w.listen == "" {
		working, err := begin(ctx, name, handle)
		if err != nil {
			return err
		}
		return working.run(ctx)
	}
	listener, token, err := w.bind(ctx, false)
	if err != nil {
		return err
	}
	defer listener.Close()
	working, err := begin(ctx, name, handle)
	if err != nil {
		return err
	}
	return w.runBehind(ctx, listener, w.routes(ctx, http.NotFoundHandler(), w.requireToken(token), working.check), working.run)
}

// A shift is a worker that is ready to run. check says whether it can get jobs.
type shift struct{ run, check func(context.Context) error }

func (w *worker) beginAsNode(ctx context.Context, name string, handle scheduler.Handler[json.RawMessage]) (shift, error) {
	// To the library a grace of zero is the default.
	working := scheduler.Config{Queues: []string{w.queue}, Capacity: w.capacity, Grace: max(time.Duration(w.grace), time.Millisecond)}
	working.StopWait = time.Duration(w.killAfter) + time.Second
	if err := w.join(ctx, tenure.Config{Jobs: working}); err != nil {
		return shift{}, err
	}
	kind := scheduler.NewKind[json.RawMessage](name).With(scheduler.Options{Timeout: time.Duration(w.timeout)})
	err := errors.Join(scheduler.Handle(w.node.Jobs, kind, handle), w.announce(w.node.Store.Node(), name))
	return shift{run: w.node.Jobs.Run, check: w.checkEtcd}, err
}

var errNotConnected = errors.New("it is connected to no server")

func (w *worker) beginAsRemote(ctx context.Context, name string, handle scheduler.Handler[json.RawMessage]) (shift, error) {
	key, network, err := w.reachServer()
	if err := cmp.Or(err, w.connectToServer(ctx)); err != nil {
		return shift{}, err
	}
	at, err := address.Resolve(w.server, key)
	host, _ := os.Hostname() // the name then has only its suffix
	hello := api.WorkerHello{
		Protocol: wire.Version,
		Name:     cmp.Or(w.name, host+"-"+kv.Nonce()[:6]),
		Queues:   []string{w.queue},
		Capacity: w.capacity,
		Grace:    &w.grace,
		Kinds:    []api.WorkerKind{{Name: name, Policy: api.Policy{Timeout: w.timeout}}},
	}
	announce := sync.OnceValue(func() error { return w.announce(hello.Name, name) })
	working := &remote.Worker{Address: at, Transport: network, Hello: hello, Handle: handle, Log: w.log, Welcomed: func(node string) {
		w.log.Info("worker connected", zap.String("gateway", node), zap.Error(announce()))
	}}
	return shift{run: working.Run, check: func(context.Context) error {
		if !working.IsConnected() {
			return errNotConnected
		}
		return nil
	}}, err
}

func (w *worker) newHandler(args []string) (scheduler.Handler[json.RawMessage], io.Closer, error) {
	if w.url != "" {
		service, err := w.newService()
		if err != nil {
			return nil, nil, err
		}
		return service.Handle, service, nil
	}
	command, err := runner.NewCommand(args)
	if err != nil {
		return nil, nil, err
	}
	if err := runner.HideCredentials(w.apiKey, w.password, w.user, w.secret); err != nil {
		warn("the command may be able to read this worker's credentials through /proc: " + err.Error())
	}
	command.Snooze = time.Duration(w.snooze)
	command.KillAfter = time.Duration(w.killAfter)
	command.Reaper, err = runner.StartReaper(reapCommandName)
	return command.Handle, command.Reaper, err
}

func (w *worker) newService() (_ *runner.Service, err error) {
	secret := w.secret
	if path, isFile := strings.CutPrefix(secret, "@"); isFile {
		secret, err = textfile.ReadSecret(path)
	}
	if err != nil {
		return nil, err
	}
	if secret == "" {
		return nil, errors.New(`--url needs a --secret, which your service verifies: make one with "echo whsec_$(openssl rand -base64 32)"`)
	}
	return runner.NewService(w.url, secret, w.capacity)
}

func (w *worker) announce(node, kind string) error {
	type ready struct {
		Node  string `json:"node"`
		Kind  string `json:"kind"`
		Queue string `json:"queue"`
	}
	r := ready{Node: node, Kind: kind, Queue: w.queue}
	return say(w.printer, r, "node %s is up: it works kind %s in queue %s", r.Node, r.Kind, r.Queue)
}

const reapCommandName = "reap-commands"

// reapCommand is the process that "work" starts beside itself: see [runner.Reaper].
func reapCommand() *cobra.Command {
	return &cobra.Command{Use: reapCommandName, Hidden: true, Run: func(*cobra.Command, []string) { runner.Reap(os.Stdin) }}
}
