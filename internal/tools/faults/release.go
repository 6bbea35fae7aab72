//go:build unix

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tenure/tenure/internal/tools/cluster"
)

// buildRelease builds the node of an earlier commit, from the checkout's history.
func buildRelease(ctx context.Context, dir, commit string) (binary string, _ error) {
	root, err := cluster.Checkout(ctx)
	if err != nil {
		return "", err
	}
	archive := filepath.Join(dir, "release.tar")
	source := filepath.Join(dir, "release")
	if err := os.Mkdir(source, 0o750); err != nil {
		return "", err
	}
	for _, command := range [][]string{
		{"git", "-C", root, "archive", "-o", archive, "--end-of-options", commit},
		{"tar", "-xf", archive, "-C", source},
	} {
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("-release: %s: %w: %s", command[0], err, output)
		}
	}
	binary = filepath.Join(dir, "release-node")
	_, err = cluster.Go(ctx, filepath.Join(source, "internal", "tools"), "build", "-o", binary, "./faults/node")
	return binary, err
}
