package cluster

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed etcd/main.go
var etcdMain []byte

// older is the patch that stands for each series before the one in go.mod.
var older = map[string]string{"3.5": "v3.5.36", "3.6": "v3.6.17"}

// Go runs the go command in a folder.
func Go(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("go %v: %w\n%s", args, err, output)
	}
	return output, err
}

// Build makes the server of a series, "3.5", "3.6" or "3.7", in dir, and returns its
// path. It must be called from within this module.
func Build(ctx context.Context, series, dir string) (string, error) {
	binary := filepath.Join(dir, "etcd")
	if series == "3.7" {
		_, err := Go(ctx, "", "build", "-o", binary, "github.com/tenure/tenure/internal/tools/cluster/etcd")
		return binary, err
	}
	version, ok := older[series]
	if !ok {
		return "", fmt.Errorf("etcd %q is not one of 3.5, 3.6 and 3.7", series)
	}
	// Each series needs its own versions of everything, and so its own module.
	source := filepath.Join(dir, "etcd-source")
	if err := os.MkdirAll(source, 0o750); err != nil {
		return "", err
	}
	for name, content := range map[string][]byte{
		"main.go": etcdMain, "go.mod": fmt.Appendf(nil, "module etcd\n\ngo 1.26.0\n\nrequire go.etcd.io/etcd/server/v3 %s\n", version),
	} {
		if err := os.WriteFile(filepath.Join(source, name), content, 0o600); err != nil {
			return "", err
		}
	}
	_, err := Go(ctx, source, "build", "-mod=mod", "-o", binary, ".")
	return binary, err
}

// Checkout is the folder of the library.
func Checkout(ctx context.Context) (string, error) {
	root, err := Go(ctx, "", "list", "-m", "-f", "{{.Dir}}", "github.com/tenure/tenure")
	return strings.TrimSpace(string(root)), err
}
