//go:build !linux

package runner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// streams leaves a command's pipes to package exec, which serves them until [exec.Cmd.Wait] returns.
type streams struct{}

func connect(cmd *exec.Cmd, input []byte, stdout, stderr io.Writer) (*streams, error) {
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	return &streams{}, nil
}

func (*streams) copy(context.Context, *exec.Cmd) error { return nil }

func (*streams) close() {}

// hasExited knows of an exit once [exec.Cmd.Wait] has seen it.
func hasExited(process *os.Process) bool {
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
