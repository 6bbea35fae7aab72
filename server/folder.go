package server

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/tenure/tenure/internal/base/privatefile"
	"github.com/tenure/tenure/internal/host"
)

// These are in the data folder. etcd keeps its data in the first.
const (
	dataName = "member"
	nextName = "member-next" // whole data that is about to take its place
	workName = "work"        // for what is being made

	recordName = "tenure.json" // beside etcd's data, so that they move together
	stampName  = "tenure.stamp"
)

// A record is what a member must know of its data before etcd runs. A folder of an earlier release has none.
type record struct {
	Cluster string `json:"cluster,omitempty"`
	Member  string `json:"member,omitempty"`
	// RestoredAt is when the cluster was made from a backup or a survivor. Of two clusters, the later one stands.
	RestoredAt time.Time `json:"restored_at,omitzero"`

	Alone   bool `json:"alone,omitempty"`
	Forming bool `json:"forming,omitempty"` // it has founded the cluster, and no other member votes yet
	Learner bool `json:"learner,omitempty"` // it has joined, and has not seen its promotion

	// Refusal is why this data must not be started again.
	Refusal string `json:"refusal,omitempty"`
	// Stamp is when the file system made the stamp file, if it knows. A copy of the folder has another time.
	Stamp int64 `json:"stamp,omitempty"`
}

// A folder is a data folder that this process has claimed.
type folder struct {
	dir     string
	release func() error

	mu     sync.Mutex
	record record
}

func openFolder(dir string) (_ *folder, err error) {
	f := &folder{dir: dir}
	f.release, err = host.Claim(dir)
	if err != nil {
		return nil, err
	}
	err = errors.Join(os.Chmod(dir, 0o700), os.RemoveAll(f.path(workName)))
	if errors.Is(err, fs.ErrPermission) {
		err = nil // a volume that belongs to someone else; what is in it is private all the same
	}
	if _, absent := os.Stat(f.path(nextName)); err == nil && absent == nil {
		_, err = f.swap() // which a crash has interrupted
	}
	if err == nil {
		err = f.load()
	}
	if err != nil {
		return nil, errors.Join(err, f.release())
	}
	return f, nil
}

func (f *folder) path(names ...string) string { return filepath.Join(f.dir, filepath.Join(names...)) }

func (f *folder) hasData() bool { return wal.Exist(datadir.ToWALDir(f.dir)) }

func (f *folder) load() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.record = record{}
	data, err := os.ReadFile(f.path(dataName, recordName))
	if errors.Is(err, fs.ErrNotExist) || !f.hasData() {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, &f.record)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path(dataName, recordName), err)
	}
	return nil
}

func (f *folder) read() record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.record
}

// update saves the record if change has changed it.
func (f *folder) update(change func(*record)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	next := f.record
	change(&next)
	if next == f.record {
		return nil
	}
	err := next.save(f.path(dataName))
	if err == nil {
		f.record = next
	}
	return err
}

func (r record) save(dataDir string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return privatefile.Write(filepath.Join(dataDir, recordName), data)
}

// wipe deletes the data.
func (f *folder) wipe() error { return errors.Join(os.RemoveAll(f.path(dataName)), f.load()) }

// setAside returns where the data has gone, if there was any.
func (f *folder) setAside() (path string, _ error) {
	if !f.hasData() {
		return "", f.wipe()
	}
	path = f.path(asideName(dataName))
	return path, errors.Join(privatefile.Rename(f.path(dataName), path), f.load())
}

func asideName(name string) string {
	return name + "-before-" + time.Now().UTC().Format("20060102T150405.000Z")
}

// swap puts the next data in the place of the present.
func (f *folder) swap() (setAside string, err error) {
	setAside, err = f.setAside()
	if err == nil {
		err = privatefile.Rename(f.path(nextName), f.path(dataName))
	}
	return setAside, errors.Join(err, f.load())
}

// isCopy reports whether the data has been copied here since a member last ran on it.
func (f *folder) isCopy() bool {
	stamp := f.read().Stamp
	born := birthTime(f.path(dataName, stampName))
	return stamp != 0 && stamp != born
}

// stamp marks the data as that on which a member runs. The new content keeps rsync from passing the file over.
func (f *folder) stamp() error {
	path := f.path(dataName, stampName)
	if err := privatefile.Write(path, []byte(rand.Text())); err != nil {
		return err
	}
	return f.update(func(r *record) { r.Stamp = birthTime(path) })
}
