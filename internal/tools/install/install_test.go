package install

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	. "github.com/tenure/tenure/internal/testkit"
)

const (
	library  = "github.com/tenure/tenure"
	checkout = "../../.."
)

// A shell runs commands in one folder.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(name string, args ...string) string {
	s.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	require.NoError(s.t, err, "%s %s: %s", name, args, &stderr)
	return strings.TrimSpace(string(out))
}

func write(t *testing.T, path string, content []byte) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, content, 0o600))
}

// release copies the files that would be committed, and gives them a version that the
// module cache has not seen, and does not keep.
func release(t *testing.T) (dir, version, cache string) {
	here := shell{t: t, dir: checkout}
	dir, version, cache = t.TempDir(), fmt.Sprint("v0.0.", time.Now().UnixMicro()), here.run("go", "env", "GOMODCACHE")
	here.run("go", "mod", "tidy", "-diff") // a user's tidy reads more of the cache than a build fills
	empty := t.TempDir()                   // the checkout need not be a repository
	here.run("git", "init", "--quiet", "--bare", empty)
	for name := range strings.SplitSeq(here.run("git", "--git-dir", empty, "--work-tree", ".", "ls-files", "--others", "--exclude-standard"), "\n") {
		require.NotEqual(t, "go.work", filepath.Base(name))
		write(t, filepath.Join(dir, name), Must(os.ReadFile(filepath.Join(checkout, name)))(t))
	}
	t.Cleanup(func() {
		left := []string{filepath.Join(cache, library+"@"+version), filepath.Join(cache, "cache/download", library)}
		for _, info := range Must(filepath.Glob(filepath.Join(cache, "cache/vcs/*.info")))(t) {
			if bytes.Contains(Must(os.ReadFile(info))(t), []byte(library)) {
				left = append(left, info, strings.TrimSuffix(info, ".info"))
			}
		}
		for _, path := range left {
			require.NoError(t, os.RemoveAll(path))
		}
	})
	return dir, version, "file://" + filepath.Join(cache, "cache/download")
}

// use does in a fresh module what the README says.
func use(t *testing.T, version string, env ...string) {
	bin := t.TempDir()
	user := shell{t, t.TempDir(), append(env, "GOSUMDB=off", "GOFLAGS=-modcacherw "+os.Getenv("GOFLAGS"), "GOBIN="+bin)}
	readme := Must(os.ReadFile(filepath.Join(checkout, "README.md")))(t)
	write(t, filepath.Join(user.dir, "main.go"), regexp.MustCompile("(?s)```go\n(.*?)```").FindSubmatch(readme)[1])
	user.run("go", "mod", "init", "example.com/shop")
	user.run("go", "get", library+"@"+version)
	user.run("go", "mod", "tidy")
	require.Equal(t, "o-1 is invoiced", user.run("go", "run", "."))
	user.run("go", "install", library+"/cmd/tenure@"+version)
	require.Contains(t, user.run(filepath.Join(bin, "tenure"), "version"), version)
}

func TestFromAModuleZip(t *testing.T) {
	dir, version, cache := release(t)
	proxy := t.TempDir()
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&archive, module.Version{Path: library, Version: version}, dir))
	for name, content := range map[string][]byte{
		"list":            []byte(version),
		version + ".info": fmt.Appendf(nil, `{"Version":%q}`, version),
		version + ".mod":  Must(os.ReadFile(filepath.Join(dir, "go.mod")))(t),
		version + ".zip":  archive.Bytes(),
	} {
		write(t, filepath.Join(proxy, library, "@v", name), content)
	}
	use(t, version, "GOPROXY=file://"+proxy+","+cache)
}

func TestFromAGitURL(t *testing.T) {
	dir, version, cache := release(t)
	repo := shell{t: t, dir: dir}
	repo.run("git", "init", "--quiet")
	repo.run("git", "add", ".")
	repo.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--no-gpg-sign", "--message", "Release")
	repo.run("git", "tag", "--no-sign", version)
	use(t, version, "GOPROXY="+cache, "GONOPROXY="+library, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+library)
}

func TestOnlyTwoPackagesLinkAServer(t *testing.T) {
	here := shell{t: t, dir: checkout}
	unwanted := regexp.MustCompile(`(?m)^.*(etcd/server|etcd\.io/(raft|bbolt)|cobra|river|pgx|modernc|prometheus|otel/sdk|testify|tenure/cmd|tenure/internal/(tools|testkit)).*$`)
	checked := 0
	for name := range strings.SplitSeq(here.run("go", "list", "./..."), "\n") {
		switch {
		case strings.HasSuffix(name, "/store/embedded"), strings.HasSuffix(name, "/tenure/server"):
			require.Regexp(t, unwanted, here.run("go", "list", "-deps", name))
		case strings.HasSuffix(name, "/tenure/postgres"): // which takes the transactions of pgx
			require.Empty(t, unwanted.FindAllString(strings.NewReplacer("pgx", "", "driver", "").Replace(here.run("go", "list", "-deps", name)), -1), name)
		case !regexp.MustCompile(`/(cmd|examples|internal)\b`).MatchString(name):
			checked++
			require.Empty(t, unwanted.FindAllString(strings.ReplaceAll(here.run("go", "list", "-deps", name), "driver", ""), -1), name)
		}
	}
	require.NotZero(t, checked)
}
