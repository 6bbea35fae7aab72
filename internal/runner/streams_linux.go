package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// exitCheckEvery is how often a command whose pipes are open is checked for having exited.
const exitCheckEvery = 50 * time.Millisecond

// streams are the three pipes of a command. The goroutine that started the command serves them all. Package exec would
// start a goroutine for each, and waking those costs a short command a tenth of its time.
type streams struct {
	input   []byte // what is still to be written
	outputs [2]io.Writer
	ours    [3]unix.PollFd // by the number of the stream; a negative Fd is closed
	theirs  []*os.File
}

// connect gives a command that has not started its standard streams. The caller must close them.
func connect(cmd *exec.Cmd, input []byte, stdout, stderr io.Writer) (*streams, error) {
	s := &streams{input: input, outputs: [2]io.Writer{stdout, stderr}}
	for i := range s.ours {
		s.ours[i].Fd = -1
	}
	for i := range s.ours {
		if err := s.openPipe(i); err != nil {
			s.close()
			return nil, err
		}
	}
	cmd.Stdin = s.theirs[unix.Stdin]
	cmd.Stdout = s.theirs[unix.Stdout]
	cmd.Stderr = s.theirs[unix.Stderr]
	s.write() // so that a command with short arguments never waits for them
	return s, nil
}

func (s *streams) openPipe(stream int) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return os.NewSyscallError("pipe", err)
	}
	ours, theirs, event := ends[0], ends[1], int16(unix.POLLIN)
	if stream == unix.Stdin {
		ours, theirs, event = ends[1], ends[0], unix.POLLOUT
	}
	s.ours[stream] = unix.PollFd{Fd: int32(ours), Events: event}
	s.theirs = append(s.theirs, os.NewFile(uintptr(theirs), "pipe"))
	return nil
}

// copy serves a command that has started, until its pipes are closed. A process that it leaves behind can keep them
// open, so they get only cmd.WaitDelay after the command's exit, or after the end of ctx.
func (s *streams) copy(ctx context.Context, cmd *exec.Cmd) error {
	s.closeTheirs()
	buffer := make([]byte, 4<<10)
	checked := time.Now()
	var ended time.Time
	for s.anyOpen() {
		if ended.IsZero() && time.Since(checked) >= exitCheckEvery {
			checked = time.Now()
			if ctx.Err() != nil || hasExited(cmd.Process) {
				ended = checked
			}
		}
		if !ended.IsZero() && time.Since(ended) >= cmd.WaitDelay {
			return nil
		}
		_, err := unix.Poll(s.ours[:], int(exitCheckEvery.Milliseconds()))
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return os.NewSyscallError("poll", err)
		}
		if s.ours[unix.Stdin].Revents != 0 {
			s.write()
		}
		s.readIfReady(unix.Stdout, buffer)
		s.readIfReady(unix.Stderr, buffer)
	}
	return nil
}

// write passes on as much input as a pipe with any room takes without blocking.
func (s *streams) write() {
	const atomicWrite = 4096 // PIPE_BUF
	n, err := unix.Write(int(s.ours[unix.Stdin].Fd), s.input[:min(len(s.input), atomicWrite)])
	s.input = s.input[max(n, 0):]
	unread := err != nil && !errors.Is(err, unix.EINTR) // a command need not read its input
	if len(s.input) == 0 || unread {
		s.closeOurs(unix.Stdin)
	}
}

func (s *streams) readIfReady(stream int, buffer []byte) {
	if s.ours[stream].Revents == 0 {
		return
	}
	n, err := unix.Read(int(s.ours[stream].Fd), buffer)
	if n > 0 {
		_, _ = s.outputs[stream-unix.Stdout].Write(buffer[:n]) // they only keep it in memory
	} else if !errors.Is(err, unix.EINTR) {
		s.closeOurs(stream)
	}
}

// hasExited leaves the exit status for [exec.Cmd.Wait].
func hasExited(process *os.Process) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, process.Pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return err == nil && info.Signo != 0 || errors.Is(err, unix.ECHILD)
}

func (s *streams) anyOpen() bool {
	return s.ours[unix.Stdin].Fd >= 0 || s.ours[unix.Stdout].Fd >= 0 || s.ours[unix.Stderr].Fd >= 0
}

func (s *streams) closeOurs(stream int) {
	if s.ours[stream].Fd >= 0 {
		_ = unix.Close(int(s.ours[stream].Fd)) // a pipe has nothing to flush
		s.ours[stream] = unix.PollFd{Fd: -1}
	}
}

func (s *streams) closeTheirs() {
	for _, end := range s.theirs {
		_ = end.Close() // likewise
	}
	s.theirs = nil
}

func (s *streams) close() {
	s.closeTheirs()
	for stream := range s.ours {
		s.closeOurs(stream)
	}
}
