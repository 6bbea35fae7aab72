//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A sample is one start of a handler, or one call that a receiver got.
type sample struct {
	source  int64 // the number of the schedule or the webhook
	number  int64 // of the event
	due, at time.Time
}

func delays(samples []sample) []time.Duration {
	late := make([]time.Duration, len(samples))
	for i, s := range samples {
		late[i] = s.at.Sub(s.due)
	}
	return late
}

// A process is a running copy of the node program.
type process struct {
	name  string
	cmd   *exec.Cmd
	stdin io.Closer
	ended chan struct{}

	mu      sync.Mutex
	samples []sample
}

// spawn starts a process that is killed when the site closes, if not before.
func (s *site) spawn(ctx context.Context, name string, args ...string) (*process, error) {
	args = append(args, "-name", name, "-endpoints", strings.Join(s.endpoints(), ","))
	if s.profile != "" {
		args = append(args, "-cpuprofile", s.profile+"."+name)
	}
	p := &process{name: name, cmd: exec.CommandContext(ctx, s.node, args...), ended: make(chan struct{})}
	p.cmd.Stderr = os.Stderr
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.stdin, err = p.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go p.listen(bufio.NewReader(stdout))
	s.undo = append(s.undo, p.kill)
	return p, nil
}

func (p *process) listen(reports io.Reader) {
	defer close(p.ended)
	fields := make([]int64, 4)
	for binary.Read(reports, binary.LittleEndian, fields) == nil {
		p.mu.Lock()
		p.samples = append(p.samples, sample{
			source: fields[0],
			number: fields[1],
			due:    time.UnixMicro(fields[2]),
			at:     time.UnixMicro(fields[3]),
		})
		p.mu.Unlock()
	}
	_ = p.cmd.Wait() // stop reads its state
}

// seen returns the samples so far.
func (p *process) seen() []sample {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.samples)
}

// await waits for the first n samples.
func (p *process) await(ctx context.Context, n int) error {
	return until(ctx, 5*time.Millisecond, func() (bool, error) {
		select {
		case <-p.ended:
			return false, fmt.Errorf("%s ended early: %v", p.name, p.cmd.ProcessState)
		default:
			return len(p.seen()) >= n, nil
		}
	})
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

// stop has the process drain.
func (p *process) stop() error {
	p.stdin.Close()
	<-p.ended
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s: %v", p.name, p.cmd.ProcessState)
	}
	return nil
}

// resident is a process's memory, in MiB.
func resident(pid int) (float64, error) {
	var size, pages float64
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err == nil {
		_, err = fmt.Sscan(string(statm), &size, &pages)
	}
	return pages * float64(os.Getpagesize()) / (1 << 20), err
}

// allocated is a process's memory without the files that it maps, in MiB.
func allocated(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // a process that has ended has none
	_, line, _ := strings.Cut(string(status), "RssAnon:")
	var kib float64
	_, _ = fmt.Sscan(line, &kib)
	return kib / 1024
}

// allocatedWithChildren suits PostgreSQL, which has a process for each connection.
func allocatedWithChildren(pid int) float64 {
	mib := allocated(pid)
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid)) // likewise
	for child := range strings.FieldsSeq(string(children)) {
		id, _ := strconv.Atoi(child)
		mib += allocated(id)
	}
	return mib
}
