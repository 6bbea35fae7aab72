package browser

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

func TestTheAgentsPageShowsEachTokenOnceAcrossAKillOfItsWorker(t *testing.T) {
	bin := t.TempDir()
	Build(t, bin, "github.com/tenure/tenure/examples/agent")
	agent := exec.CommandContext(t.Context(), filepath.Join(bin, "agent"), "-listen", "127.0.0.1:0")
	agent.Cancel = func() error { return agent.Process.Signal(os.Interrupt) } // so that it stops its worker
	said := bufio.NewScanner(Must(agent.StdoutPipe())(t))
	require.NoError(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	var address, worker string
	for (address == "" || worker == "") && said.Scan() {
		words := strings.Fields(said.Text())
		if last := words[len(words)-1]; strings.HasPrefix(last, "http") {
			address = last
		} else {
			worker = last
		}
	}

	b := (&tab{t: t}).start(address)
	b.eval("document.querySelector('form').requestSubmit()")
	b.sees("waiting for your approval")
	b.eval("document.querySelector('[value=yes]').click()")
	b.sees("I have read 1024 KiB")
	require.NoError(t, Must(os.FindProcess(Must(strconv.Atoi(worker))(t)))(t).Kill())
	b.eval("window.firstToken = document.querySelector('main span')")

	const reply = "I have read 1024 KiB of documents. I am a stand-in for a model, so I take my time, " +
		"and you can kill my worker in the middle of this sentence without losing or repeating a word. The refund is approved."
	b.sees("The refund is approved.", "The agent is listening.")
	require.Equal(t, reply, b.text("main"))
	require.Equal(t, "false", b.eval("firstToken.isConnected"), "the first attempt's tokens have been dropped")
}
