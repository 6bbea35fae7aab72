//go:build unix

package compat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

const library = "github.com/tenure/tenure"

// A tree is the source of a release or of this checkout, and the command built from it.
type tree struct{ name, dir, binary string }

var (
	current  tree
	releases []tree
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "tenure-compat-")
	if err == nil {
		err = buildAll(dir)
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func buildAll(dir string) error {
	checkout, err := filepath.Abs("../../..")
	if err != nil {
		return err
	}
	current = tree{"current", checkout, filepath.Join(dir, "tenure")}
	archives, _ := filepath.Glob("testdata/*.tar.gz")
	if len(archives) == 0 {
		return fmt.Errorf("testdata has no release")
	}
	for _, archive := range archives {
		name := strings.TrimSuffix(filepath.Base(archive), ".tar.gz")
		release := tree{name, filepath.Join(dir, name), filepath.Join(dir, "tenure-"+name)}
		if err := os.Mkdir(release.dir, 0o700); err != nil {
			return err
		}
		if _, err := execute("", "tar", "-xzf", archive, "-C", release.dir); err != nil {
			return err
		}
		releases = append(releases, release)
	}
	for _, t := range append(releases, current) {
		if _, err := execute(t.dir, "go", "build", "-buildvcs=false", "-o", t.binary, "./cmd/tenure"); err != nil {
			return err
		}
	}
	return nil
}

func execute(dir, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(name, args...) //nolint:noctx // the test binary's own timeout bounds it
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s", name, args, err, &stderr)
	}
	return string(out), err
}

func eachRelease(t *testing.T, test func(*testing.T, tree)) {
	t.Parallel()
	for _, release := range releases {
		t.Run(release.name, func(t *testing.T) { test(t, release) })
	}
}

// The release's programs and Example functions become a module that depends on this tree.
func TestExamplesCompile(t *testing.T) {
	eachRelease(t, func(t *testing.T, release tree) {
		user := t.TempDir()
		require.NoError(t, os.CopyFS(filepath.Join(user, "examples"), os.DirFS(filepath.Join(release.dir, "examples"))))
		files := strings.Fields(Must(execute(release.dir, "find", ".", "-name", "example_test.go"))(t))
		require.NotEmpty(t, files)
		for _, file := range files {
			require.NoError(t, os.MkdirAll(filepath.Join(user, filepath.Dir(file)), 0o700))
			require.NoError(t, os.Link(filepath.Join(release.dir, file), filepath.Join(user, file)))
		}
		for _, module := range []string{".", "examples/postgres"} {
			dir := filepath.Join(user, module)
			for _, file := range []string{"go.mod", "go.sum"} {
				content := Must(os.ReadFile(filepath.Join(current.dir, module, file)))(t)
				require.NoError(t, os.WriteFile(filepath.Join(dir, file), content, 0o600))
			}
			Must(execute(dir, "go", "mod", "edit", "-module", "example.com/user", "-require", library+"@v0.0.0", "-replace", library+"="+current.dir))(t)
			Must(execute(dir, "go", "vet", "./..."))(t)
		}
	})
}
