//go:build unix

package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// A Postgres is a server with its default settings, and so with fsync on.
type Postgres struct {
	Address, URL string

	dir, bin string
	owner    *syscall.Credential
	cmd      *exec.Cmd
}

// StartPostgres starts one in a temporary folder.
func StartPostgres(ctx context.Context) (p *Postgres, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is not installed: on Debian, apt-get install postgresql")
	}
	p = &Postgres{}
	p.dir, err = os.MkdirTemp("", "tenure-postgres-")
	if err != nil {
		return nil, err
	}
	p.bin = filepath.Dir(found[len(found)-1])
	err = p.initialize(ctx)
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	return p, nil
}

func (p *Postgres) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(p.bin, name), append(args, "-D", p.dir)...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

func (p *Postgres) initialize(ctx context.Context) (err error) {
	p.owner, err = unprivileged(p.dir)
	if err != nil {
		return err
	}
	if output, err := p.command(ctx, "initdb", "-U", "bench", "-A", "trust", "-E", "UTF8").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	p.Address = FreeAddresses(ctx, 1)[0]
	p.URL = fmt.Sprintf("postgres://bench@%s/postgres?sslmode=disable", p.Address)
	return p.Start(ctx)
}

// Start starts it again after a crash, and returns once it answers.
func (p *Postgres) Start(ctx context.Context) error {
	server := p.command(ctx, "postgres", "-h", "127.0.0.1", "-p", p.Address[len("127.0.0.1:"):], "-k", p.dir)
	if err := server.Start(); err != nil {
		return err
	}
	p.cmd = server
	conn, err := Insist(ctx, func(ctx context.Context) (*pgx.Conn, error) { return pgx.Connect(ctx, p.URL) })
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

// Crash ends all its processes at once. Its next start recovers from its log.
func (p *Postgres) Crash() {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // it may have died by itself
		_ = p.cmd.Wait()
	}
	p.cmd = nil
}

// unprivileged gives dir to nobody if this is root, as whom PostgreSQL will not run.
func unprivileged(dir string) (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // both are numbers on Linux
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, os.Chown(dir, uid, gid)
}

// Close stops it, and deletes its folder.
func (p *Postgres) Close() {
	p.Crash()
	_ = os.RemoveAll(p.dir)
}

// PID is the id of a running server's first process.
func (p *Postgres) PID() int { return p.cmd.Process.Pid }
