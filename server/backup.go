package server

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/privatefile"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/kv/backups"
	"github.com/tenure/tenure/internal/kv/rpc"
)

// ArchiveFile is the name of the SQLite archive in a backup, and in the data folder of "tenure serve".
const ArchiveFile = "archive.db"

// A backup is a zip file of these two, and perhaps the archive. The second is a snapshot as "etcdctl snapshot save" makes it.
const (
	manifestName = "backup.json"
	snapshotName = "etcd.db"

	backupFormat = 1

	readPatience     = 4 * time.Second
	snapshotPatience = 30 * time.Minute
)

// BackupInfo describes a backup.
type BackupInfo struct {
	Format   int       `json:"format"`
	TakenAt  time.Time `json:"taken_at"`
	Revision int64     `json:"revision"`
	Keys     int       `json:"keys"`
	// ArchiveBytes is the size of the archive, if the backup has that.
	ArchiveBytes int64 `json:"archive_bytes,omitempty"`
}

// Backup saves all of a running etcd, be it a cluster of this package or any other, in a file that only its owner can read. The file
// has everything that was acknowledged before the call, and appears only once it is whole and checked. It replaces an earlier
// backup at that path, but no other file.
//
// It has the archive too, if that is the SQLite file of a member. One in PostgreSQL needs a backup of its own, made after this one.
func Backup(ctx context.Context, client *clientv3.Client, path string) (info BackupInfo, err error) {
	if _, absent := os.Lstat(path); absent == nil && !isBackup(path) {
		return info, check.Invalid(fmt.Errorf("%s exists, and is not a backup: choose another name", path))
	}
	var parts [2]*os.File
	for i := range parts {
		parts[i], err = os.CreateTemp(filepath.Dir(path), ".partial-")
		if err != nil {
			return info, fmt.Errorf("make a file beside %s: %w", path, err)
		}
		defer os.Remove(parts[i].Name()) //nolint:errcheck // it was just made
		defer parts[i].Close()
	}
	raw, archived := parts[0], parts[1]
	info, err = saveFreshSnapshot(ctx, client, raw)
	if err != nil {
		return info, err
	}
	// The archive comes second, so that it has all that had left etcd by the snapshot.
	copying, cancel := context.WithTimeout(ctx, snapshotPatience)
	defer cancel()
	info.ArchiveBytes, err = history.Backup(copying, client, archived)
	if err != nil {
		return info, fmt.Errorf("copy the archive: %w", err)
	}
	if err := privatefile.Fill(path, func(w io.Writer) error { return pack(w, info, raw, archived) }); err != nil {
		return info, err
	}
	note(ctx, client, path, info)
	return info, nil
}

// note lists a backup for the dashboard. The backup is good without that, as on an etcd that is full.
func note(ctx context.Context, client *clientv3.Client, path string, info BackupInfo) {
	host, _ := os.Hostname()
	whole, _ := filepath.Abs(path)
	_ = backups.Note(ctx, client, backups.Record{TakenAt: info.TakenAt, Host: host, File: whole, Revision: info.Revision, ArchiveBytes: info.ArchiveBytes})
}

// saveFreshSnapshot asks again if the member that answered was behind.
func saveFreshSnapshot(ctx context.Context, client *clientv3.Client, to *os.File) (BackupInfo, error) {
	info := BackupInfo{Format: backupFormat, TakenAt: time.Now().UTC()}
	now, err := rpc.Do(ctx, readPatience, func(ctx context.Context) (*clientv3.GetResponse, error) { return client.Get(ctx, "/") })
	if err != nil {
		return info, fmt.Errorf("read etcd's revision: %w", err)
	}
	for range 5 {
		status, err := saveSnapshot(ctx, client, to)
		if err != nil {
			return info, fmt.Errorf("take a snapshot of etcd: %w", err)
		}
		info.Revision = max(status.Revision, 1)
		info.Keys = status.TotalKey
		if info.Revision >= now.Header.GetRevision() {
			return info, nil
		}
		backoff.Sleep(ctx, 200*time.Millisecond)
	}
	return info, errors.New("the members that gave a snapshot are behind the cluster: give the endpoint of its leader")
}

func saveSnapshot(ctx context.Context, client *clientv3.Client, to *os.File) (snapshot.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, snapshotPatience)
	defer cancel()
	stream, err := client.SnapshotWithVersion(ctx)
	if err != nil {
		return snapshot.Status{}, err
	}
	defer stream.Snapshot.Close()
	size, err := io.Copy(io.NewOffsetWriter(to, 0), stream.Snapshot)
	if err := errors.Join(err, to.Truncate(size)); err != nil {
		return snapshot.Status{}, err
	}
	return checkSnapshot(to.Name())
}

// checkSnapshot compares the digest at a snapshot's end, and only then reads its pages.
func checkSnapshot(path string) (snapshot.Status, error) {
	file, err := os.Open(path)
	if err != nil {
		return snapshot.Status{}, err
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return snapshot.Status{}, err
	}
	digest := sha256.New()
	stored := make([]byte, sha256.Size)
	_, short := io.CopyN(digest, file, stat.Size()-sha256.Size)
	_, unread := io.ReadFull(file, stored)
	if short != nil || unread != nil || !bytes.Equal(stored, digest.Sum(nil)) {
		return snapshot.Status{}, errors.New("its digest does not match")
	}
	return snapshot.NewV3(zap.NewNop()).Status(path)
}

func pack(to io.Writer, info BackupInfo, raw, archived *os.File) error {
	archive := zip.NewWriter(to)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	manifest, err := json.Marshal(info)
	add := func(name string, content io.Reader) error {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: info.TakenAt}
		header.SetMode(0o600)
		w, err := archive.CreateHeader(header)
		if err == nil {
			_, err = io.Copy(w, content)
		}
		return err
	}
	err = errors.Join(err, add(manifestName, bytes.NewReader(manifest)), add(snapshotName, raw))
	if info.ArchiveBytes > 0 {
		err = errors.Join(err, add(ArchiveFile, io.NewSectionReader(archived, 0, info.ArchiveBytes)))
	}
	return errors.Join(err, archive.Close())
}

func isBackup(path string) bool {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return false
	}
	defer archive.Close()
	_, err = fs.Stat(archive, manifestName)
	return err == nil
}

// The names of scheduled backups sort by their times.
const scheduledName = "tenure-20060102T150405Z.backup"

// scheduled lists those in the folder, oldest first.
func (b Backups) scheduled() (names []string) {
	entries, _ := os.ReadDir(b.Dir) // making the next one reports what is wrong
	for _, entry := range entries {
		if _, err := time.Parse(scheduledName, entry.Name()); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names
}

// last passes over one whose time is yet to come, which a wrong clock has made.
func (b Backups) last() time.Time {
	for _, name := range slices.Backward(b.scheduled()) {
		if at, _ := time.Parse(scheduledName, name); !at.After(time.Now()) {
			return at
		}
	}
	return time.Time{}
}

// makeBackups is the leader's duty.
func (m *Member) makeBackups() {
	plan := m.cfg.Backups
	for pause := time.Second; plan.Dir != "" && backoff.Sleep(m.alive, pause); {
		pause = time.Second
		if !m.etcd.Load().Leads() || time.Since(plan.last()) < plan.Every {
			continue
		}
		if err := m.makeBackup(plan); err != nil && m.alive.Err() == nil {
			m.log.Warn("the scheduled backup has failed, and is tried again: see that its folder can be written, and has room", zap.Error(err))
			pause = min(plan.Every, time.Minute)
		}
	}
}

func (m *Member) makeBackup(plan Backups) error {
	if err := os.MkdirAll(plan.Dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(plan.Dir, time.Now().UTC().Format(scheduledName))
	info, err := Backup(m.alive, m.client, path)
	if err != nil {
		return err
	}
	m.log.Info("a backup was made", zap.String("file", path), zap.Int64("revision", info.Revision))

	older := slices.DeleteFunc(plan.scheduled(), func(name string) bool { return name == filepath.Base(path) })
	for _, name := range older[:max(len(older)+1-plan.Keep, 0)] {
		err = errors.Join(err, os.Remove(filepath.Join(plan.Dir, name)))
	}
	return err
}
