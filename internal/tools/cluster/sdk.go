package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Run runs a program in a folder.
func Run(ctx context.Context, dir, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w\n%s", name, args, err, output)
	}
	return nil
}

// BuildWheel leaves the Python SDK's wheel in a folder. It needs a python3 that has hatchling.
func BuildWheel(ctx context.Context, dir string) error {
	checkout, err := Checkout(ctx)
	if err != nil {
		return err
	}
	return Run(ctx, filepath.Join(checkout, "sdk/python"), "python3", "-m", "hatchling", "build", "--target", "wheel", "--directory", dir)
}

// InstallPython builds the wheel, and installs it in a folder, where the scripts of that folder find it. Their python3 must have the SDK's dependencies.
func InstallPython(ctx context.Context, dir string) error {
	if err := BuildWheel(ctx, dir); err != nil {
		return err
	}
	wheels, _ := filepath.Glob(filepath.Join(dir, "tenure-*.whl")) // the pattern is valid
	return Run(ctx, dir, "python3", append([]string{"-m", "pip", "install", "--no-deps", "--no-index", "--target", "."}, wheels...)...)
}

// BuildTarball leaves the TypeScript SDK's tarball in a folder.
func BuildTarball(ctx context.Context, dir string) error {
	checkout, err := Checkout(ctx)
	if err != nil {
		return err
	}
	source := filepath.Join(checkout, "sdk/typescript")
	if _, missing := os.Stat(filepath.Join(source, "node_modules")); missing != nil {
		err = Run(ctx, source, "npm", "ci")
	}
	if err != nil {
		return err
	}
	return Run(ctx, source, "npm", "pack", "--pack-destination", dir)
}

// InstallTypeScript builds the tarball, and installs it in a folder, with any other packages.
func InstallTypeScript(ctx context.Context, dir string, others ...string) error {
	err := BuildTarball(ctx, dir)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "package.json"), []byte(`{"type": "module", "private": true}`), 0o600)
	}
	if err != nil {
		return err
	}
	tarballs, _ := filepath.Glob(filepath.Join(dir, "tenure-*.tgz")) // the pattern is valid
	return Run(ctx, dir, "npm", slices.Concat([]string{"install", "--prefer-offline", "--no-audit", "--ignore-scripts"}, tarballs, others)...)
}

// CompileTypeScript checks some files of a folder strictly, and leaves JavaScript beside them. Call it after [InstallTypeScript].
func CompileTypeScript(ctx context.Context, dir string, files ...string) error {
	checkout, err := Checkout(ctx)
	if err != nil {
		return err
	}
	modules := filepath.Join(checkout, "sdk/typescript/node_modules")
	flags := []string{"--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2023", "--types", "node", "--typeRoots", filepath.Join(modules, "@types")}
	return Run(ctx, dir, filepath.Join(modules, ".bin/tsc"), append(flags, files...)...)
}
