//go:build linux

package main

import (
	"bufio"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tenure/tenure/internal/tools/cluster"
)

//go:embed scripts
var scripts embed.FS

var npmPeers = []string{"bullmq@6.9.0", "ioredis@6.2.0", "@restatedev/restate-sdk@1.17.2", "@restatedev/restate-server@1.7.12"}

// scriptsDir installs the SDKs, the peers from npm and the scripts, unless it has done so before.
func (l *lab) scriptsDir(ctx context.Context) (string, error) {
	dir := filepath.Join(l.dir, "scripts")
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	err := os.CopyFS(l.dir, scripts)
	if err == nil {
		err = errors.Join(cluster.InstallPython(ctx, dir), cluster.InstallTypeScript(ctx, dir, npmPeers...))
	}
	if err != nil {
		return "", err
	}
	return dir, cluster.CompileTypeScript(ctx, dir, "worker.ts", "bullmq.ts", "restate.ts")
}

// A script is a running one, which reports in lines.
type script struct {
	cmd    *exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

// startScript returns once it has said that it is ready.
func (l *lab) startScript(ctx context.Context, env []string, program string, args ...string) (_ *script, err error) {
	s := &script{cmd: exec.CommandContext(ctx, program, args...)}
	s.cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
	s.cmd.Stderr = os.Stderr
	s.cmd.Dir, err = l.scriptsDir(ctx)
	if err != nil {
		return nil, err
	}
	input, badInput := s.cmd.StdinPipe()
	output, badOutput := s.cmd.StdoutPipe()
	if err := errors.Join(badInput, badOutput, s.cmd.Start()); err != nil {
		return nil, err
	}
	s.input = input
	s.output = bufio.NewScanner(output)
	if err := s.await("ready"); err != nil {
		s.kill()
		return nil, err
	}
	return s, nil
}

func (s *script) await(word string) error {
	if !s.output.Scan() || s.output.Text() != word {
		return fmt.Errorf("%v has said %q, and not %q", s.cmd.Args[:2], s.output.Text(), word)
	}
	return nil
}

func (s *script) begin() error {
	_, err := io.WriteString(s.input, "\n")
	return err
}

func (s *script) kill() {
	_ = s.cmd.Process.Kill() // it may have ended
	_ = s.cmd.Wait()
}
