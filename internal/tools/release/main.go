// Release builds all that a release has: the command for each system, the SDKs' packages, and their checksums.
//
//	go -C internal/tools run ./release -out /tmp/release
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/tenure/tenure/internal/tools/cluster"
)

const allSystems = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"

func main() {
	out := flag.String("out", "", "a new `folder` for the files")
	systems := flag.String("systems", allSystems, "those to build the command for")
	flag.Parse()
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := release(ctx, *out, strings.Split(*systems, ","))
	stop()
	if err != nil {
		log.Fatal("release: ", err)
	}
}

// release leaves no folder if it fails.
func release(ctx context.Context, out string, systems []string) error {
	if out == "" {
		return errors.New("give -out, a folder that does not exist yet")
	}
	out, err := filepath.Abs(out)
	if err != nil {
		return err
	}
	if err := os.Mkdir(out, 0o750); err != nil {
		return err
	}
	if err := fill(ctx, out, systems); err != nil {
		return errors.Join(err, os.RemoveAll(out))
	}
	log.Print("the release is in ", out)
	return nil
}

func fill(ctx context.Context, out string, systems []string) error {
	// The packages come first, since they fail quickly if a tool is missing.
	if err := errors.Join(cluster.BuildWheel(ctx, out), cluster.BuildTarball(ctx, out)); err != nil {
		return err
	}
	for _, system := range systems {
		log.Print("building for ", system)
		if err := buildCommand(ctx, out, system); err != nil {
			return err
		}
	}
	return writeChecksums(out)
}

func buildCommand(ctx context.Context, out, system string) error {
	goos, goarch, isWhole := strings.Cut(system, "/")
	if !isWhole {
		return fmt.Errorf(`%q is no system, such as "linux/amd64"`, system)
	}
	checkout, err := cluster.Checkout(ctx)
	if err != nil {
		return err
	}
	binary := filepath.Join(out, "tenure-"+goos+"-"+goarch)
	if goos == "windows" {
		binary += ".exe"
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/tenure")
	build.Dir = checkout
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build for %s: %w\n%s", system, err, output)
	}
	return nil
}

// writeChecksums writes the file that "sha256sum --check" reads.
func writeChecksums(out string) error {
	files, err := os.ReadDir(out)
	if err != nil {
		return err
	}
	var sums bytes.Buffer
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(out, file.Name()))
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), file.Name())
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644) //nolint:gosec // it is published, like the files that it lists
}
