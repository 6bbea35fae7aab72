// Package guard builds the fault runs from a copy of the library that lacks one guard, to show that the checker notices.
package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/tools/cluster"
)

// Usage describes the flag -without.
func Usage() string {
	return fmt.Sprint("a guard to remove from a copy of the library, after which the run succeeds only if the checker notices: ", slices.Sorted(maps.Keys(guards)))
}

// patched returns the path of a guard's file, and its text without the guard.
func patched(ctx context.Context, guard string) (path, text string, err error) {
	p, ok := guards[guard]
	if !ok {
		return "", "", fmt.Errorf("-without: there is no guard %q", guard)
	}
	root, err := cluster.Checkout(ctx)
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(root, p.file)
	source, err := os.ReadFile(path)
	if err == nil && strings.Count(string(source), p.old) != 1 {
		err = fmt.Errorf("guard %q is no longer in %s as it was", guard, p.file)
	}
	return path, strings.Replace(string(source), p.old, p.new, 1), err
}

// Build builds a command into dir. It has the compiler read a patched copy in place of the file, if a guard is
// named. The library itself has no switch for it. The command is a folder of the checkout.
func Build(ctx context.Context, command, dir, without string) (string, error) {
	overlay := struct{ Replace map[string]string }{Replace: map[string]string{}}
	if without != "" {
		path, text, err := patched(ctx, without)
		if err != nil {
			return "", err
		}
		overlay.Replace[path] = filepath.Join(dir, "patched.go")
		if err := os.WriteFile(overlay.Replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	listing, _ := json.Marshal(overlay) // strings can always be written
	if err := os.WriteFile(filepath.Join(dir, "overlay.json"), listing, 0o600); err != nil {
		return "", err
	}
	root, err := cluster.Checkout(ctx)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, filepath.Base(command))
	_, err = cluster.Go(ctx, filepath.Join(root, command), "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, ".")
	return binary, err
}

// Noticed counts the violations of the guarantee that a guard keeps.
func Noticed(guard string, violations []string) (count int) {
	for _, violation := range violations {
		if strings.HasPrefix(violation, guards[guard].breaks) {
			count++
		}
	}
	return count
}

// ErrBlind ends a run without a guard, in which the checker has found no violation of that guard's guarantee.
var ErrBlind = errors.New("the checker has not noticed that the guard is missing")
