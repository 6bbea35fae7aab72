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

// InstallPython builds the wheel, and installs it in a folder, where the scripts of that folder find it. It needs a python3 that has
// hatchling and the SDK's dependencies.
func InstallPython(ctx context.Context, dir string) error {
	checkout, err := Checkout(ctx)
	if err == nil {
		err = Run(ctx, filepath.Join(checkout, "sdk/python"), "python3", "-m", "hatchling", "build", "--target", "wheel", "--directory", dir)
	}
	if err != nil {
		return err
	}
	wheels, _ := filepath.Glob(filepath.Join(dir, "tenure-*.whl")) // the pattern is valid
	return Run(ctx, dir, "python3", append([]string{"-m", "pip", "install", "--no-deps", "--no-index", "--target", "."}, wheels...)...)
}

// InstallTypeScript packs the npm tarball, and installs it in a folder, with any other packages.
func InstallTypeScript(ctx context.Context, dir string, others ...string) error {
	checkout, err := Checkout(ctx)
	if err != nil {
		return err
	}
	source := filepath.Join(checkout, "sdk/typescript")
	if _, missing := os.Stat(filepath.Join(source, "node_modules")); missing != nil {
		err = Run(ctx, source, "npm", "ci")
	}
	if err == nil {
		err = Run(ctx, source, "npm", "pack", "--pack-destination", dir)
	}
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
