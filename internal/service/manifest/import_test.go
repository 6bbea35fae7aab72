package manifest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/runner/builtin"
)

func imported(t *testing.T, source string) (_ api.ScheduleSpec, notes string) {
	t.Helper()
	text, notCarried, err := importText("f", source, "UTC")
	require.NoError(t, err)
	m, err := Parse("f", text)
	require.NoError(t, err)
	return m.Schedules[0].Spec, strings.Join(notCarried, "\n")
}

func TestACrontabLineWithSecondsOrAYear(t *testing.T) {
	for fields, want := range map[string]string{
		"30 15 4 * * * *":    "30 15 4 * * *",
		"0 30 4 * * *":       "0 30 4 * * *",
		"0 15 4 * * MON-FRI": "0 15 4 * * MON-FRI",
		"30 4 * * MON-FRI *": "30 4 * * MON-FRI",
		"@every 90s":         "@every 90s",
	} {
		s, notes := imported(t, fields+" 7z a backup")
		require.Equal(t, want, s.Cron)
		require.Contains(t, notes, "-c '7z a backup'")
	}
	for fields, want := range map[string]string{"*/5 * * * * *": "could begin with the second", "0 4 * * * 2030": "limits the years"} {
		_, _, err := importText("f", fields+" true", "")
		require.ErrorContains(t, err, "f:1: its")
		require.ErrorContains(t, err, want)
	}
}

func TestThePrintedCommandDoesAllItsWorkBeforeItExits(t *testing.T) {
	for _, crontab := range []string{
		"SHELL=/bin/bash\n@daily [[ -n $BASH ]] && echo done >mark",
		"@daily (sleep 0.1; echo done >mark) >/dev/null 2>&1 &",
		"@daily (sleep 0.1; echo done >mark) >/dev/null 2>&1 & true",
	} {
		_, notes := imported(t, crontab)
		cmd := exec.CommandContext(t.Context(), "sh", "-c", regexp.MustCompile(`run: tenure work \S+ -- (.*)`).FindStringSubmatch(notes)[1])
		cmd.Dir = t.TempDir()
		require.NoError(t, cmd.Run(), notes)
		mark, err := os.ReadFile(filepath.Join(cmd.Dir, "mark"))
		require.NoError(t, err, notes)
		require.Equal(t, "done\n", string(mark))
	}
}

func cronJob(metadata, schedule string) string {
	return "kind: CronJob\nmetadata: {" + metadata + "}\nspec: {schedule: '" + schedule + "'}\n"
}

func TestDifferentWorkNeverGetsOneNameOrABuiltInKind(t *testing.T) {
	taken := map[string]bool{builtin.PublishKind: true, "tenure.http": true}
	for _, source := range []string{
		"@daily python -m billing.close", "@daily python -m billing.open", "@daily flock /tmp/a x", "@daily flock /tmp/b y", "@daily publish",
		cronJob("name: publish", "@daily"), cronJob("name: tenure.http", "@daily"),
		cronJob("name: backup, namespace: a", "@daily"), cronJob("name: backup, namespace: b", "@daily"),
	} {
		s, _ := imported(t, source)
		require.False(t, taken[s.Kind], source)
		taken[s.Kind] = true
	}
}

func TestAScheduleThatNeverFiresIsImportedToBeTriggered(t *testing.T) {
	for _, source := range []string{cronJob("name: a", "0 0 31 2 *"), "0 0 30 2 * true"} {
		s, notes := imported(t, source)
		require.Equal(t, "@manual", s.Cron)
		require.Contains(t, notes, "tenure schedules trigger "+s.Name)
	}
}
