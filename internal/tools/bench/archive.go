//go:build linux

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/scheduler"
)

const archivedJobs = 100_000

// A database opens an empty one for a site.
type database func(context.Context, *site) (*sql.DB, archive.Database, error)

// inSQLite has the settings of "tenure serve".
func inSQLite(_ context.Context, s *site) (*sql.DB, archive.Database, error) {
	dir, err := os.MkdirTemp(s.dir, "archive-")
	if err != nil {
		return nil, archive.Database{}, err
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, "archive.db")+"?_pragma=busy_timeout(5000)&_pragma=synchronous(full)&_pragma=cache_size(-16384)")
	s.undo = append(s.undo, func() { _ = errors.Join(db.Close(), os.RemoveAll(dir)) })
	return db, archive.SQLite(db), err
}

func inPostgres(ctx context.Context, s *site) (*sql.DB, archive.Database, error) {
	url, err := s.postgresURL(ctx)
	if err != nil {
		return nil, archive.Database{}, err
	}
	url, _, _ = strings.Cut(url, "&pool_")
	db, err := sql.Open("pgx", url+"&search_path=history")
	if err != nil {
		return nil, archive.Database{}, err
	}
	s.undo = append(s.undo, func() {
		_, _ = db.ExecContext(ctx, "DROP SCHEMA history CASCADE") // or the next round fails
		_ = db.Close()
	})
	_, err = db.ExecContext(ctx, "CREATE SCHEMA history")
	return db, archive.PostgreSQL(db), err
}

func (s *site) startArchive(ctx context.Context, open database) (*sql.DB, error) {
	db, handle, err := open(ctx, s)
	if err != nil {
		return nil, err
	}
	a, err := archive.Open(ctx, s.store, archive.Config{Database: handle, MaxBytes: 1 << 40})
	if err == nil {
		s.background(ctx, a.Run)
	}
	return db, err
}

// workAll enqueues the jobs, and then works them. It returns once they are all archived, if there is an archive.
func (s *site) workAll(ctx context.Context, jobs []scheduler.Job, db *sql.DB) (ended time.Time, _ error) {
	var handled atomic.Int64
	if _, err := s.jobs.EnqueueMany(ctx, jobs); err != nil {
		return ended, err
	}
	if err := (tenureQueue{site: s, slots: slots, handle: func(time.Time) { handled.Add(1) }}).start(ctx); err != nil {
		return ended, err
	}
	if err := until(ctx, time.Millisecond, func() (bool, error) { return handled.Load() >= int64(len(jobs)), nil }); err != nil {
		return ended, err
	}
	if db == nil {
		return s.lastRecord(ctx)
	}
	err := until(ctx, 5*time.Millisecond, func() (bool, error) {
		var archived int
		err := db.QueryRowContext(ctx, "SELECT coalesce(sum(count), 0) FROM tenure_tallies").Scan(&archived)
		return archived == len(jobs), err
	})
	return time.Now(), err
}

func archiveVsPlain(figure string, open database) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error {
		with := func(open database) func() (float64, error) {
			return func() (float64, error) {
				return onEtcd(ctx, l, 1, func(s *site) (_ float64, err error) {
					var db *sql.DB
					if open != nil {
						db, err = s.startArchive(ctx, open)
					}
					if err != nil {
						return 0, err
					}
					began := time.Now()
					ended, err := s.workAll(ctx, slices.Repeat([]scheduler.Job{kind.Job(hundredBytes)}, archivedJobs), db)
					return archivedJobs / ended.Sub(began).Seconds(), err
				})
			}
		}
		return l.compare(figure, "jobs/s", side{name: "archived", measure: with(open)}, side{name: "plain", measure: with(nil)})
	}
}

func orderOf(i int) scheduler.Options {
	return scheduler.Options{ID: fmt.Sprintf("job-%06d", i), Labels: scheduler.Labels{"order": fmt.Sprintf("%06d", i)}}
}

// archiveSearchGrowth archives some jobs, and then has the database copy each row 99 times, under ids and labels that sort beside its own.
func archiveSearchGrowth(figure string, open database) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error {
		_, err := onEtcd(ctx, l, 1, func(s *site) (struct{}, error) { return struct{}{}, s.searchBeforeAndAfter(ctx, figure, open) })
		return err
	}
}

func (s *site) searchBeforeAndAfter(ctx context.Context, figure string, open database) error {
	queue := s.jobs.Queue("")
	db, err := s.startArchive(ctx, open)
	if err := errors.Join(err, queue.Configure(ctx, scheduler.QueueConfig{KeepSucceeded: scheduler.Retention{Count: 1}, Dedup: time.Nanosecond})); err != nil {
		return err
	}
	jobs := make([]scheduler.Job, archivedJobs)
	for i := range jobs {
		jobs[i] = kind.Job(hundredBytes).With(orderOf(i))
	}
	if _, err := s.workAll(ctx, jobs, db); err != nil {
		return err
	}
	err = until(ctx, time.Second, func() (bool, error) {
		left, err := seq.Collect(queue.Jobs(ctx, scheduler.Filter{SkipArchive: true}), 2)
		return len(left) == 1, err
	})
	if err != nil {
		return err
	}
	before, err := searchMicros(ctx, queue)
	if err != nil {
		return err
	}
	if err := multiply(ctx, db); err != nil {
		return err
	}
	after, err := searchMicros(ctx, queue)
	s.figure(figure, max(after[0]/before[0], after[1]/before[1]))
	for i, by := range []string{"id", "label"} {
		s.detail(figure, "by "+by+" among 100,000, µs", before[i])
		s.detail(figure, "by "+by+" among 10,000,000, µs", after[i])
	}
	return err
}

// searchMicros is the mean time of finding a job at random: by its id, and by its label.
func searchMicros(ctx context.Context, queue scheduler.QueueRef) (micros [2]float64, _ error) {
	const searches = 2000
	for range searches {
		began := time.Now()
		if _, err := queue.Job(orderOf(rand.IntN(archivedJobs)).ID).Get(ctx); err != nil {
			return micros, err
		}
		between := time.Now()
		found, err := seq.Collect(queue.Jobs(ctx, scheduler.Filter{Labels: orderOf(rand.IntN(archivedJobs)).Labels}), 0)
		if err := errors.Join(err, expect("jobs with the label", len(found), 1)); err != nil {
			return micros, err
		}
		micros[0] += float64(between.Sub(began).Microseconds()) / searches
		micros[1] += float64(time.Since(between).Microseconds()) / searches
	}
	return micros, nil
}

func multiply(ctx context.Context, db *sql.DB) error {
	const (
		atOnce = 200
		copies = "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 99) "
	)
	for first := 0; first < archivedJobs; first += atOnce {
		from := orderOf(first)
		to := orderOf(first + atOnce)
		_, badJobs := db.ExecContext(ctx, fmt.Sprintf(`INSERT INTO tenure_jobs %s SELECT queue, id || '-' || n, incarnation, position, revision, finished, state, kind,
			tenant, schedule, batch, is_run, size, words, cause, labels || '-' || n, value, parts, many FROM tenure_jobs CROSS JOIN copies
			WHERE queue = 'default' AND id >= '%s' AND id < '%s'`, copies, from.ID, to.ID))
		_, badLabels := db.ExecContext(ctx, fmt.Sprintf(`INSERT INTO tenure_job_labels %s SELECT value || '-' || n, name, queue, id || '-' || n, incarnation, position
			FROM tenure_job_labels CROSS JOIN copies WHERE value >= '%s' AND value < '%s'`, copies, from.Labels["order"], to.Labels["order"]))
		if err := errors.Join(badJobs, badLabels); err != nil {
			return err
		}
	}
	var rows int
	err := db.QueryRowContext(ctx, "SELECT count(*) FROM tenure_job_labels").Scan(&rows)
	return errors.Join(err, expect("rows", rows, 100*archivedJobs))
}
