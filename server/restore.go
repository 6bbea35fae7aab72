package server

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/privatefile"
	"github.com/tenure/tenure/internal/host"
	jobs "github.com/tenure/tenure/internal/jobs/schema"
)

// leastBump is how far the revision moves at least, whatever the clock says.
const leastBump = 1_000_000_000

// Restored describes the data that [Restore] or [Recover] has put in a folder.
type Restored struct {
	// Time is the moment to which it goes back.
	Time time.Time `json:"time"`
	// Revision is where etcd goes on. It is above every token that was issued before.
	Revision int64 `json:"revision"`

	// Unfinished counts the jobs that had no outcome then, and Running those among them that were running.
	Unfinished int `json:"unfinished_jobs"`
	Running    int `json:"running_jobs"`
	Schedules  int `json:"schedules"`

	// SetAside is where the folder's earlier data has been moved to, if it had any.
	SetAside string `json:"set_aside,omitempty"`
	// Archive is where the backup's archive has been put, if it had one. Otherwise any in the folder has stayed as it was.
	Archive string `json:"archive,omitempty"`
}

// Restore makes a data folder from a file of [Backup], or of "etcdctl snapshot save". It refuses a damaged file, and a folder on which
// a member runs.
//
// The folder is then that of a new cluster of one. Restore on one member only, and start the others with empty folders.
func Restore(path, dir string) (_ Restored, err error) {
	if _, err := os.Stat(path); err != nil {
		return Restored{}, err
	}
	f, err := openFolder(cmp.Or(dir, defaultDir))
	if err != nil {
		return Restored{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(f.path(workName)), f.release()) }()

	raw := f.path(workName, snapshotName)
	takenAt, err := unpack(path, raw)
	if err == nil {
		_, err = checkSnapshot(raw)
	}
	if _, isDisk := errors.AsType[*fs.PathError](err); isDisk {
		return Restored{}, err
	}
	if err != nil {
		return Restored{}, check.Invalid(fmt.Errorf("%s is damaged, or is no backup, and nothing was changed: %w", path, err))
	}
	restored, err := f.install(raw, takenAt)
	if _, absent := os.Stat(f.path(workName, ArchiveFile)); err != nil || absent != nil {
		return restored, err
	}
	restored.Archive = f.path(ArchiveFile)
	return restored, f.installArchive()
}

// installArchive sets aside the archive that the folder has, with the files that SQLite keeps beside it.
func (f *folder) installArchive() error {
	aside := asideName(ArchiveFile)
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Rename(f.path(ArchiveFile+suffix), f.path(aside+suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return privatefile.Rename(f.path(workName, ArchiveFile), f.path(ArchiveFile))
}

// unpack copies a backup's snapshot to a file, and any archive beside that. It returns when the backup was taken.
func unpack(path, to string) (takenAt time.Time, _ error) {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return takenAt, err
	}
	backup, notZip := zip.OpenReader(path)
	if notZip != nil { // a bare snapshot
		stat, err := os.Stat(path)
		if err != nil {
			return takenAt, err
		}
		return stat.ModTime().UTC(), extract(os.DirFS(filepath.Dir(path)), filepath.Base(path), to)
	}
	defer backup.Close()
	info, err := readManifest(backup)
	if err == nil && info.ArchiveBytes > 0 {
		err = extract(backup, ArchiveFile, filepath.Join(filepath.Dir(to), ArchiveFile))
	}
	if err != nil {
		return takenAt, err
	}
	return info.TakenAt, extract(backup, snapshotName, to)
}

func extract(from fs.FS, name, to string) error {
	source, err := from.Open(name)
	if err != nil {
		return err
	}
	defer source.Close()
	return privatefile.Fill(to, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
}

func readManifest(archive fs.FS) (info BackupInfo, _ error) {
	manifest, err := archive.Open(manifestName)
	if err != nil {
		return info, errors.New("it has no " + manifestName)
	}
	defer manifest.Close()
	data, err := io.ReadAll(io.LimitReader(manifest, 1<<20))
	if err == nil {
		err = json.Unmarshal(data, &info)
	}
	if err == nil && info.Format > backupFormat {
		err = errors.New("a later release has made it")
	}
	return info, err
}

// Recover makes the folder of a stopped member that of a new cluster of one, after most members have been lost. What the others had
// committed and this one had not yet learned is lost, so choose the survivor that ran last. Start the others with empty folders.
func Recover(ctx context.Context, dir string) (_ Restored, err error) {
	f := &folder{dir: cmp.Or(dir, defaultDir)}
	if !f.hasData() {
		return Restored{}, check.Invalid(fmt.Errorf("%q has no member's data: name the folder of a survivor, or restore a backup", f.dir))
	}
	f, err = openFolder(f.dir)
	if err != nil {
		return Restored{}, err
	}
	defer func() { err = errors.Join(err, f.release()) }()
	if f.read().Learner {
		return Restored{}, check.Invalid(fmt.Errorf("%q is that of a member that was still catching up: name another survivor's, or restore a backup", f.dir))
	}
	return f.renew(ctx, nil, true)
}

// renewCopy moves on the revision of a member that is alone.
func (f *folder) renewCopy(ctx context.Context, etcdLog *zap.Logger) error {
	renewed, err := f.renew(ctx, etcdLog, false)
	if err != nil {
		return fmt.Errorf("move on the revision of a copied folder: %w", err)
	}
	return os.RemoveAll(renewed.SetAside) // it has nothing that the new data lacks
}

// renew restores the folder from its own data. To apply etcd's log, it runs etcd on a copy, which listens nowhere.
func (f *folder) renew(ctx context.Context, etcdLog *zap.Logger, dropPeers bool) (_ Restored, err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(f.path(workName))) }()
	last, err := os.Stat(datadir.ToBackendFileName(f.dir))
	if err != nil {
		return Restored{}, err
	}
	replay := f.path(workName, "replay")
	if err := errors.Join(os.MkdirAll(replay, 0o700), os.CopyFS(filepath.Join(replay, dataName), os.DirFS(f.path(dataName)))); err != nil {
		return Restored{}, err
	}

	settings := host.Alone(host.Settings(replay, -1, etcdLog))
	settings.ForceNewCluster = dropPeers
	settings.MaxLearners = maxLearners
	etcd, err := host.Start(settings)
	if err != nil {
		return Restored{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, snapshotPatience)
	defer cancel()
	err = etcd.Ready(ctx)
	etcd.Close()
	if err != nil {
		return Restored{}, err
	}
	return f.install(datadir.ToBackendFileName(replay), last.ModTime().UTC())
}

// install makes a checked snapshot the folder's data.
//
// The new revision is the time in microseconds. No cluster commits that fast, so it is above all that came after the snapshot, also
// in an earlier restore of the same one.
func (f *folder) install(raw string, takenAt time.Time) (Restored, error) {
	now := time.Now().UTC()
	if takenAt.After(now.Add(time.Minute)) {
		return Restored{}, fmt.Errorf("the data is from %s, which this machine's clock has not reached: set the clock, or tokens could be issued twice", takenAt.Format(time.RFC3339))
	}
	restored, revision, err := prepare(raw)
	if err != nil {
		return Restored{}, err
	}
	restored.Time = takenAt
	restored.Revision = max(now.UnixMicro(), revision+leastBump)

	const name, peer = "restored", "http://localhost:2380" // its first start gives it its own
	made := f.path(workName, "made")
	err = snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath:        raw,
		OutputDataDir:       made,
		Name:                name,
		PeerURLs:            []string{peer},
		InitialCluster:      name + "=" + peer,
		InitialClusterToken: rand.Text(),
		SkipHashCheck:       true, // prepare has changed it since
		RevisionBump:        uint64(restored.Revision - revision),
		MarkCompacted:       true,
	})
	if err != nil {
		return Restored{}, err
	}

	// Of two clusters the later restore stands, so this one must be later than the data that it replaces.
	made = filepath.Join(made, dataName)
	at := slices.MaxFunc([]time.Time{now, f.read().RestoredAt.Add(time.Second)}, time.Time.Compare)
	next := record{Cluster: "restored " + rand.Text(), RestoredAt: at, Alone: true}
	if err := next.save(made); err != nil {
		return Restored{}, err
	}
	if err := privatefile.Rename(made, f.path(nextName)); err != nil {
		return Restored{}, err
	}
	restored.SetAside, err = f.swap()
	return restored, errors.Join(err, f.stamp())
}

var recordKey = regexp.MustCompile(`/queues/[^/]+/(jobs|schedules)/[^/]+$`)

// prepare counts the work in a snapshot, and returns its revision. It turns off the users of an outside etcd, for which the
// cluster's secret now stands.
func prepare(path string) (counts Restored, revision int64, _ error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second})
	if err != nil {
		return counts, 0, err
	}
	const schedule jobs.State = "schedule"
	live := map[string]jobs.State{}
	err = db.Update(func(tx *bolt.Tx) error {
		keys := tx.Bucket(schema.Key.Name())
		if keys == nil {
			return errors.New("it is no snapshot of etcd")
		}
		if auth := tx.Bucket(schema.Auth.Name()); auth != nil {
			if err := auth.Delete(schema.AuthEnabledKeyName); err != nil {
				return err
			}
		}
		return keys.ForEach(func(at, data []byte) error {
			revision = mvcc.BytesToRev(at).Main
			var kv mvccpb.KeyValue
			if err := proto.Unmarshal(data, &kv); err != nil {
				return err
			}
			var job jobs.Record
			switch match := recordKey.FindSubmatch(kv.GetKey()); {
			case match == nil:
			case !mvcc.IsTombstone(at) && string(match[1]) == "schedules":
				live[string(kv.GetKey())] = schedule
			case json.Unmarshal(kv.GetValue(), &job) == nil && !job.State.Final():
				live[string(kv.GetKey())] = job.State
			default:
				delete(live, string(kv.GetKey()))
			}
			return nil
		})
	})
	for _, state := range live {
		switch state {
		case schedule:
			counts.Schedules++
		case jobs.Running:
			counts.Running++
			counts.Unfinished++
		default:
			counts.Unfinished++
		}
	}
	return counts, revision, errors.Join(err, db.Close())
}
