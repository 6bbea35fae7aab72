//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/testkit/proxy"
	"github.com/tenure/tenure/internal/tools/faults/check"
)

// A node is one process after another, with a link to each member of etcd.
type node struct {
	run   *run
	index int
	links []*proxy.Proxy
	// gateway is the link from the remote workers to its current process.
	gateway *proxy.Proxy

	busy   sync.Mutex // while it has a fault
	starts int
	*process
	replacing sync.Mutex // guards process against those who give orders without being busy
}

type process struct {
	name     string
	cmd      *exec.Cmd
	orders   io.WriteCloser
	killed   atomic.Bool
	quiet    atomic.Bool // no fault disturbs its stop, so G4 applies to it
	calmed   chan struct{}
	finished chan struct{}
}

func (n *node) start() error {
	p := &process{name: fmt.Sprintf("n%d.%d", n.index, n.starts), calmed: make(chan struct{}), finished: make(chan struct{})}
	var endpoints []string
	for _, link := range n.links {
		endpoints = append(endpoints, link.Addr())
	}
	n.starts++
	args := []string{
		"-process", p.name,
		"-endpoints", strings.Join(endpoints, ","),
		"-receiver", n.run.receiver,
		"-secret-file", n.run.etcd.SecretFile,
		"-seed", fmt.Sprint(n.run.seed<<20 + uint64(n.index<<16+n.starts)),
	}
	if n.run.remote {
		args = append(args, "-gateway")
	}
	if n.run.encrypt {
		args = append(args, "-blobs", filepath.Join(n.run.dir, "work", "blobs"))
	}
	if n.run.outbox {
		args = append(args, "-outbox", n.run.database.URL)
	}
	if n.run.archive {
		args = append(args, "-archive", n.run.database.URL)
	}
	p.cmd = exec.CommandContext(context.Background(), n.run.nodeBinary, args...)
	log, err := os.Create(filepath.Join(n.run.dir, p.name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	p.cmd.Stderr = log
	p.orders, err = p.cmd.StdinPipe()
	if err != nil {
		return err
	}
	reports, err := p.cmd.StdoutPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err == nil {
		n.replacing.Lock()
		n.process = p
		n.replacing.Unlock()
		go p.listen(reports, n)
	}
	return err
}

func (p *process) listen(reports io.Reader, n *node) {
	j := &n.run.journal
	defer close(p.finished)
	decoder := json.NewDecoder(reports)
	for {
		var r check.Report
		if decoder.Decode(&r) != nil {
			break
		}
		if r.Kind == check.Calmed {
			close(p.calmed)
		}
		if r.Kind == check.Listens {
			n.gateway.Retarget(r.Name)
		}
		if r.Kind == check.Reached {
			n.run.stops <- n
		}
		if r.Kind != check.Stopped || p.quiet.Load() {
			j.Report(r)
		}
	}
	if err := p.cmd.Wait(); err != nil && !p.killed.Load() {
		j.Report(check.Report{Process: p.name, Kind: check.Failed, Error: fmt.Sprintf("%v: see %s.log", err, p.name)})
	}
}

// order does nothing to a process that has died, which is reported as such.
func (n *node) order(text string) {
	n.replacing.Lock()
	defer n.replacing.Unlock()
	fmt.Fprintln(n.orders, text)
}

// resume continues a process that is stopped.
func (p *process) resume() error {
	if err := p.cmd.Process.Signal(syscall.SIGCONT); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

func (p *process) kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.finished
}

// stop has the process drain. One that takes a minute is made to dump its stacks.
func (p *process) stop(quiet bool) {
	p.quiet.Store(quiet)
	p.orders.Close()
	defer time.AfterFunc(time.Minute, func() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	<-p.finished
}

func (n *node) eachLink(do func(*proxy.Proxy)) {
	for _, link := range n.links {
		do(link)
	}
}
