package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testkit"
)

// Every command of the runbook must stand, and succeed, in the script that stages its symptoms.
func TestRunbookIsRun(t *testing.T) {
	runbook := string(testkit.Must(os.ReadFile("../../docs/guides/runbook.md"))(t))
	script := strings.Split(string(testkit.Must(os.ReadFile("testdata/script/runbook.txtar"))(t)), "\n")
	commands := regexp.MustCompile("(?m)(?:^|`)(tenure [^`\n]+)").FindAllStringSubmatch(runbook, -1)
	require.Greater(t, len(commands), 40)
	onLoopback := strings.NewReplacer("https://crm.example", "$HOOK", "10.0.0.0/8", "127.0.0.0/8")
	for _, command := range commands {
		line := "exec " + onLoopback.Replace(command[1])
		require.True(t, slices.Contains(script, line), "runbook.txtar does not run: %s", command[1])
	}
}
