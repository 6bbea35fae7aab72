package sdk

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

// This is here, and not beside the tool, since only one process at a time can pack the npm tarball.
func TestAReleaseIsBuiltByOneCommand(t *testing.T) {
	run := func(dir, name string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), name, args...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	out := filepath.Join(t.TempDir(), "release")
	run("..", "go", "run", "./release", "-out", out, "-systems", "linux/"+runtime.GOARCH)

	checked := run(out, "sha256sum", "--check", "SHA256SUMS")
	require.Regexp(t, `^tenure-\S+\.whl: OK\ntenure-\S+\.tgz: OK\ntenure-linux-\w+: OK\n$`, checked)
	binary := filepath.Join(out, "tenure-linux-"+runtime.GOARCH)
	file := Must(elf.NewFile(bytes.NewReader(Must(os.ReadFile(binary))(t))))(t)
	require.Nil(t, file.Section(".dynamic"), "it is not static")
	require.Contains(t, run(out, binary, "cron", "@daily"), "At 00:00, UTC")

	failing := exec.CommandContext(t.Context(), "go", "run", "../release", "-out", out+"-2", "-systems", "linux")
	output, _ := failing.CombinedOutput()
	require.Contains(t, string(output), `"linux" is no system`)
	_, err := os.Stat(out + "-2")
	require.ErrorIs(t, err, os.ErrNotExist)
}
