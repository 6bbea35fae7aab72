package payloads

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/privatefile"
	"github.com/tenure/tenure/store"
)

// Folder keeps blobs as files that only their owner can read, and makes the folder if need be. All processes must see the same folder,
// so for several machines it has to be a network's.
func Folder(path string) (store.Blobs, error) {
	if path == "" {
		return nil, check.Refuse("the folder for blobs has no name")
	}
	root, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(root, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("the folder for blobs: %w", err)
	}
	return folder(root), nil
}

type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

// Put makes no more than the file's own folder. If those above it are gone, their disk is not mounted.
func (f folder) Put(_ context.Context, name string, data []byte) error {
	path := f.path(name)
	if err := privatefile.Mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	return privatefile.Fill(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (f folder) Get(_ context.Context, name string) ([]byte, error) { return os.ReadFile(f.path(name)) }

func (f folder) Delete(_ context.Context, name string) error {
	if err := os.Remove(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f folder) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		err := fs.WalkDir(os.DirFS(f.path(prefix)), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err != nil:
				return err
			case !entry.IsDir() && !yield(prefix+name, nil):
				return fs.SkipAll
			}
			return ctx.Err()
		})
		if err != nil {
			yield("", err)
		}
	}
}
