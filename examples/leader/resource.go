package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

var errStale = errors.New("the token is stale")

// A resource is a file outside etcd that refuses a deposed leader.
//
// Checking the token and writing must be one step, or a writer could be paused
// between them. So the file is in a folder named for the largest token yet. A newer
// token renames the folder, and a write through the old name then fails.
type resource struct{ dir string }

func openResource(dir string) (resource, error) {
	r := resource{dir: filepath.Join(dir, "resource")}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return r, err
	}
	draft, err := os.MkdirTemp(dir, "draft")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(draft)
	if err := os.Mkdir(filepath.Join(draft, "0"), 0o750); err != nil {
		return r, err
	}
	if err := os.Rename(draft, r.dir); !errors.Is(err, fs.ErrExist) { // another process was first
		return r, err
	}
	return r, nil
}

func (r resource) folder(token int64) string {
	return filepath.Join(r.dir, strconv.FormatInt(token, 10))
}

func (r resource) largest() (int64, error) {
	folders, err := os.ReadDir(r.dir)
	if err != nil || len(folders) != 1 {
		return 0, errors.Join(fmt.Errorf("%s should hold one folder", r.dir), err)
	}
	return strconv.ParseInt(folders[0].Name(), 10, 64)
}

func (r resource) write(token int64, text string) error {
	largest, err := r.largest()
	switch {
	case err != nil:
	case token < largest:
		err = fmt.Errorf("%w: it is %d, and the file has seen %d", errStale, token, largest)
	case token > largest:
		err = os.Rename(r.folder(largest), r.folder(token))
	}
	if err != nil {
		return err
	}
	draft := filepath.Join(r.folder(token), "draft")
	if err := os.WriteFile(draft, []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(r.folder(token), "value"))
}
