package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/privatefile"
	"github.com/tenure/tenure/internal/history"
	"github.com/tenure/tenure/internal/history/tables"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/server"
)

// archiving is the flags of "serve" for its archive, beside --archive.
type archiving struct {
	keep     api.Duration
	maxBytes int64
}

func (a *archiving) declare(flags *pflag.FlagSet) {
	flags.TextVar(&a.keep, "archive-keep", api.Duration(archive.DefaultKeep), "the `duration` for which the archive keeps history, unless a queue or a topic has its own --archive-for")
	flags.Int64Var(&a.maxBytes, "archive-max-bytes", archive.DefaultMaxBytes, "the `BYTES` beyond which its oldest history goes; a file also keeps within half of the room on its disk")
}

func (a *archiving) check() error {
	return errors.Join(check.AtLeast("--archive-keep", a.keep, api.Duration(time.Second)), check.AtLeast("--archive-max-bytes", a.maxBytes, 1<<20))
}

// openArchive returns nil if this node is to have none.
func (s *serving) openArchive(ctx context.Context) (*archive.Archive, error) {
	state, err := history.ReadState(ctx, (*kv.DB)(s.node.Store))
	if err != nil && !errors.Is(err, kv.ErrCorrupt) {
		return nil, err
	}
	file := filepath.Join(s.own.Dir, server.ArchiveFile)
	_, absent := os.Stat(file)
	mayBeOwn := s.member != nil && absent == nil && state.Dialect == tables.SQLite.Name
	switch {
	case s.archiveName == noArchive && mayBeOwn:
		return nil, s.detachOwn(ctx, file)
	case s.archiveName == noArchive:
		if state.ID != "" {
			s.log.Warn(fmt.Sprintf(`the store keeps its archive in %s, and what finishes waits in etcd unless another node has that; to go on without it, run "tenure archive detach"`, state.Dialect))
		}
		return nil, nil
	case s.archiveName != "":
		if mayBeOwn && s.database.file == "" {
			if err := s.copyOwn(ctx, file); err != nil {
				return nil, err
			}
		}
		return s.attachNamed(ctx, state)
	case mayBeOwn, s.member != nil && len(s.own.Peers) <= 1 && state.ID == "":
		return s.attachOwn(ctx, file)
	case state.ID != "" && s.member != nil && len(s.own.Peers) <= 1:
		s.log.Error(fmt.Sprintf(`the store's archive is in %s, and this node does not have it, so what finishes waits in etcd: give --archive, put back %s, or run "tenure archive detach --force" and start again`, state.Dialect, file))
	}
	return nil, nil
}

func (s *serving) attach(ctx context.Context) (*archive.Archive, error) {
	if err := s.database.create(); err != nil {
		return nil, err
	}
	return archive.Open(ctx, s.node.Store, archive.Config{Database: s.database.archive(), Keep: time.Duration(s.archiving.keep), MaxBytes: s.archiving.maxBytes})
}

// attachNamed uses the database of --archive. A member goes on without one that is not its store's archive, since the quorum
// may need that member, and so does "tenure archive detach".
func (s *serving) attachNamed(ctx context.Context, state history.State) (*archive.Archive, error) {
	named, err := s.attach(ctx)
	if errors.Is(err, archive.ErrRefused) && s.member != nil && state.ID != "" {
		s.log.Error("this node goes on without an archive, and what finishes waits in etcd: mend this, and start it again", zap.Error(err))
		return nil, nil
	}
	return named, err
}

// attachOwn uses the file in the data folder. Nobody has asked for that, so one that does not do stops no work.
func (s *serving) attachOwn(ctx context.Context, file string) (_ *archive.Archive, err error) {
	s.database, err = openSQLite(file)
	if err != nil {
		return nil, err
	}
	own, err := s.attach(ctx)
	if err != nil {
		s.log.Error("this node goes on without an archive: put the right file in its place or, to begin a new one, move it away", zap.String("file", file), zap.Error(err))
	}
	return own, nil
}

func (s *serving) detachOwn(ctx context.Context, file string) error {
	own, err := openSQLite(file)
	if err != nil {
		return err
	}
	defer own.Close()
	link := history.LinkOf((*kv.DB)(s.node.Store))
	link.SetDatabase(own.tables())
	defer link.SetDatabase(nil)
	if err := archive.Detach(ctx, s.node.Store); err != nil {
		return fmt.Errorf("%w\nfor that, or for \"tenure archive detach --force\", start without --archive off", err)
	}
	s.log.Warn("the archive has been detached, and its file stays", zap.String("file", file))
	return nil
}

// copyOwn moves the history from the data folder to PostgreSQL.
func (s *serving) copyOwn(ctx context.Context, file string) error {
	own, err := openSQLite(file)
	if err != nil {
		return err
	}
	s.log.Info("copying the archive to PostgreSQL", zap.String("file", file))
	if err := errors.Join(archive.Copy(ctx, own.archive(), s.database.archive()), own.Close()); err != nil {
		return err
	}
	s.log.Info("the archive has been copied, and its file can be deleted", zap.String("file", file+".copied"))
	return privatefile.Rename(file, file+".copied")
}
