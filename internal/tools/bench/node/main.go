// Node is the process that the benchmark starts, measures and kills. It reports each
// job that it starts, or each call that it receives, and stops when its input closes.
package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/hooks/envelope"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/compactor"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/webhook"
)

var (
	name      = flag.String("name", "", "the node's name")
	endpoints = flag.String("endpoints", "", "etcd's, with commas")
	jobs      = flag.Bool("jobs", false, "work jobs")
	hooks     = flag.Bool("hooks", false, "deliver webhooks")
	compact   = flag.Bool("compact", false, "compact etcd")
	mortal    = flag.Bool("mortal", false, "report each job before it returns, since the process may be killed")
	address   = flag.String("receive", "", "only receive calls, at this `address`")
	profile   = flag.String("cpuprofile", "", "write a profile to `file`")
)

func main() {
	flag.Parse()
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	if file, err := os.Create(*profile); err == nil {
		_ = pprof.StartCPUProfile(file) // none is under way
	}
	r := &reporter{out: bufio.NewWriter(os.Stdout)}
	run := work
	if *address != "" {
		run = receive
	}
	err := run(ctx, r)
	pprof.StopCPUProfile()
	r.flush()
	if err != nil {
		fmt.Fprintln(os.Stderr, *name+":", err)
		os.Exit(1)
	}
}

// A reporter writes each sample as four numbers.
type reporter struct {
	mu  sync.Mutex
	out *bufio.Writer
}

func (r *reporter) report(source, number string, due int64) {
	at := time.Now().UnixMicro()
	from, _ := strconv.ParseInt(source, 10, 64) // zero if there is none
	n, _ := strconv.ParseInt(number, 10, 64)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out.Buffered() == 0 {
		time.AfterFunc(10*time.Millisecond, r.flush)
	}
	_ = binary.Write(r.out, binary.LittleEndian, []int64{from, n, due, at}) // the reader misses it
}

func (r *reporter) flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.out.Flush()
}

func work(ctx context.Context, r *reporter) error {
	client, err := store.Dial(clientv3.Config{Endpoints: strings.Split(*endpoints, ",")})
	if err != nil {
		return err
	}
	defer client.Close()
	st, err := store.Open(ctx, client, store.Config{Node: *name})
	if err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	s, _ := scheduler.New(st, scheduler.Config{}) // the settings are valid
	_ = scheduler.Handle(s, scheduler.NewKind[json.RawMessage]("nothing"), func(_ context.Context, job *scheduler.Attempt, _ json.RawMessage) error {
		r.report(job.Schedule(), "", job.ScheduledAt().UnixMicro())
		if *mortal {
			r.flush()
		}
		return nil
	})
	registry, _ := webhook.New(st, webhook.Config{AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}})
	if *jobs {
		parts.Go(func() error { return s.Run(ctx) })
	}
	if history, _ := compactor.New(st, compactor.Config{}); *compact {
		parts.Go(func() error { return history.Run(ctx) })
	}
	if *hooks {
		parts.Go(func() error { return registry.Run(ctx) })
	}
	return errors.Join(parts.Wait(), st.Close())
}

// receive takes the time of publishing from the payload. It answers after the delay in the query, if there is one.
func receive(ctx context.Context, r *reporter) error {
	server := &http.Server{Addr: *address, ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		payload, _ := io.ReadAll(req.Body)
		report := func(number string, payload []byte) {
			due, _ := strconv.ParseInt(string(bytes.TrimSpace(payload)), 10, 64)
			r.report(req.URL.Path[1:], number, due)
		}
		if req.Header.Get("Tenure-Event-Type") == envelope.Type {
			events, _ := envelope.Decode(payload) // the benchmark misses them
			for _, e := range events {
				report(strconv.FormatInt(e.Number, 10), e.Payload)
			}
		} else {
			report(req.Header.Get("Tenure-Event-Number"), payload)
		}
		if text, slow := strings.CutPrefix(req.URL.RawQuery, "delay="); slow {
			delay, _ := time.ParseDuration(text)
			time.Sleep(delay)
		}
	})}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); ctx.Err() == nil {
		return err
	}
	return nil
}
