//go:build unix

package main

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/internal/tools/faults/check"
	"github.com/tenure/tenure/internal/tools/faults/load"
)

//go:embed remote
var remoteSources embed.FS

// A remote is one worker process after another, in one language.
type remote struct {
	run             *run
	program, script string
	key             string
	starts          int

	cmd      *exec.Cmd
	isEnded  atomic.Bool // on purpose
	finished chan struct{}
}

// addRemotes installs both SDKs in a folder, and starts a worker of each.
func (r *run) addRemotes(ctx context.Context, dir string) error {
	sources, _ := fs.Sub(remoteSources, "remote") // the path is valid
	err := errors.Join(os.CopyFS(dir, sources), cluster.InstallPython(ctx, dir), cluster.InstallTypeScript(ctx, dir))
	if err := errors.Join(err, cluster.CompileTypeScript(ctx, dir, "worker.ts")); err != nil {
		return err
	}
	key, err := load.NewWorkerKey(ctx, r.etcd.Client)
	if err != nil {
		return err
	}
	for _, w := range []*remote{{program: "python3", script: "worker.py"}, {program: "node", script: "worker.js"}} {
		w.run = r
		w.key = key
		w.script = filepath.Join(dir, w.script)
		r.remotes = append(r.remotes, w)
		if err := w.start(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) removeRemotes() {
	for _, w := range r.remotes {
		w.end(os.Kill)
	}
}

// start has each process begin at another node.
func (w *remote) start() error {
	name := fmt.Sprint(w.program, ".", w.starts)
	w.starts++
	var servers []string
	nodes := w.run.nodes
	for i := range nodes {
		servers = append(servers, "http://"+nodes[(i+w.starts)%len(nodes)].gateway.Addr())
	}
	log, err := os.Create(filepath.Join(w.run.dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), w.program, w.script, name)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "TENURE_SERVER=" + strings.Join(servers, ","), "TENURE_API_KEY=" + w.key}
	cmd.Stderr = log
	reports, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	w.cmd = cmd
	w.finished = make(chan struct{})
	w.isEnded.Store(false)
	go func() {
		defer close(w.finished)
		w.listen(json.NewDecoder(reports))
		if err := cmd.Wait(); !w.isEnded.Load() {
			w.run.journal.Report(check.Report{Process: name, Kind: check.Failed, Error: fmt.Sprintf("%v: see %s.log", err, name)})
		}
	}()
	return nil
}

func (w *remote) listen(reports *json.Decoder) {
	for {
		var r check.Report
		if reports.Decode(&r) != nil {
			return
		}
		w.run.journal.Report(r)
		w.run.remoteCalls.Add(1)
	}
}

func (w *remote) end(signal os.Signal) {
	if w.cmd == nil {
		return
	}
	w.isEnded.Store(true)
	_ = w.cmd.Process.Signal(signal) // it may have ended
	<-w.finished
}

var remoteFaults = []fault{
	{name: "kill-remote", inject: replaceRemote(os.Kill)},
	{name: "restart-remote", inject: replaceRemote(syscall.SIGTERM)},
	{name: "pause-remote", inject: func(i *injector) error {
		process := i.anyRemote().cmd.Process
		err := process.Signal(syscall.SIGSTOP)
		i.wait(3.5, 6) // past the lease
		return errors.Join(err, process.Signal(syscall.SIGCONT))
	}},
	{name: "cut-gateways", inject: onGateways((*proxy.Proxy).Cut)},
	{name: "block-to-gateways", inject: onGateways(func(p *proxy.Proxy) { p.Block(proxy.Requests) })},
	{name: "block-from-gateways", inject: onGateways(func(p *proxy.Proxy) { p.Block(proxy.Replies) })},
}

func (i *injector) anyRemote() *remote { return i.remotes[i.random.IntN(len(i.remotes))] }

func replaceRemote(signal os.Signal) func(*injector) error {
	return func(i *injector) error {
		w := i.anyRemote()
		w.end(signal)
		return w.start()
	}
}

func onGateways(spoil func(*proxy.Proxy)) func(*injector) error {
	return func(i *injector) error {
		for _, n := range i.nodes {
			spoil(n.gateway)
		}
		i.wait(0.5, 4)
		for _, n := range i.nodes {
			n.gateway.Mend()
		}
		return nil
	}
}
