package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

func TestMain(m *testing.M) { Main(m) }

func TestExamplesRun(t *testing.T) {
	bin := t.TempDir()
	Build(t, bin, "./...")
	for name, says := range map[string]string{
		"hello":      "o-1 is invoiced",
		"manual":     "to accounting: 2 of 3 invoices were sent tonight",
		"quickstart": "None of its keys is left.",
		"leader":     "would be refused: the token is stale",
		"operator":   "status of generation 3: 1 ready",
		"replicas":   "greets bob",
		"cron":       "28 Mar 03:00 CEST",
		"ledger":     "Every balance is exact.",
		"workflow":   "the deploy did not hide the undo",
		"webhooks":   "the cursor is at 3, and 0 events are waiting",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, err := exec.CommandContext(Context(t), filepath.Join(bin, name)).CombinedOutput()
			require.NoError(t, err, string(output))
			require.Contains(t, string(output), says)
		})
	}
}

// Each link from one page of the manual to another, or to a heading or a file, must lead somewhere.
func TestManualLinksLeadSomewhere(t *testing.T) {
	anchors := func(page string) (all []string) {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(Must(os.ReadFile(page))(t)), -1) {
			words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			all = append(all, strings.ReplaceAll(words, " ", "-"))
		}
		return all
	}
	for _, page := range append(Must(filepath.Glob("../docs/*/*.md"))(t), "../README.md", "../docs/README.md", "../CHANGELOG.md") {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(string(Must(os.ReadFile(page))(t)), "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && link[2] != "" {
				assert.Contains(t, anchors(target), link[2], page)
			}
		}
	}
}

// Each Go sample in the manual must stand, line for line, in a file that is compiled.
func TestManualQuotesCompiledCode(t *testing.T) {
	margin := regexp.MustCompile(`(?m)^[ \t]+`)
	read := func(patterns ...string) (text string) {
		for _, pattern := range patterns {
			for _, path := range Must(filepath.Glob(pattern))(t) {
				text += margin.ReplaceAllString(string(Must(os.ReadFile(path))(t)), "")
			}
		}
		return text
	}
	code := read("*/*.go", "../*/example*_test.go", "../*/*/example*_test.go")
	samples := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../README.md", "../docs/*/*.md"), -1)
	require.NotEmpty(t, samples)
	for _, sample := range samples {
		assert.True(t, strings.Contains(code, sample[1]), "no example has:\n%s", sample[1])
	}
}
