package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"
)

// A Reaper is a second process that kills the commands' process groups if the worker dies. The kernel can do that for
// a command, but not for what the command has started.
//
// The worker writes a group's id to its input when the group begins, and the negative id when it ends. The input closes
// when the worker exits, however it does. A worker that is killed in the instant between starting a command and writing
// its group leaves only the kernel's part.
type Reaper struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

// StartReaper starts this program again, with arguments that have it call [Reap].
func StartReaper(args ...string) (*Reaper, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	r := &Reaper{cmd: exec.CommandContext(context.Background(), self, args...)}
	r.cmd.Env = []string{}
	r.cmd.SysProcAttr = detached()
	r.input, err = r.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return r, r.cmd.Start()
}

// watch ignores a reaper that has died, since the worker itself still ends each group.
func (r *Reaper) watch(group int) (forget func()) {
	if r == nil {
		return func() {}
	}
	fmt.Fprintln(r.input, group)
	return func() { fmt.Fprintln(r.input, -group) }
}

// Close kills the groups that are left, and waits for the reaper.
func (r *Reaper) Close() error { return errors.Join(r.input.Close(), r.cmd.Wait()) }

// Reap is the reaper's own work.
func Reap(input io.Reader) {
	groups := map[int]bool{}
	lines := bufio.NewScanner(unhurried{input: input})
	for lines.Scan() {
		id, _ := strconv.Atoi(lines.Text())
		if id > 1 { // to a kill, the lower ones mean every process
			groups[id] = true
		}
		delete(groups, -id)
	}
	for id := range groups {
		killGroup(id)
	}
}

// unhurried lets input gather between reads, so that the reaper is not woken twice for each job.
type unhurried struct{ input io.Reader }

func (u unhurried) Read(data []byte) (int, error) {
	time.Sleep(10 * time.Millisecond)
	return u.input.Read(data)
}
