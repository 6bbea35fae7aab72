//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/tools/cluster"
)

// A postgres is a server with its default settings, and so with fsync on.
type postgres struct {
	dir     string
	cmd     *exec.Cmd
	address string
	url     string
}

// postgresURL starts the lab's server, if it is not running.
func (l *lab) postgresURL(ctx context.Context) (_ string, err error) {
	if l.postgres == nil {
		l.postgres, err = startPostgres(ctx)
	}
	if err != nil {
		return "", err
	}
	return strings.Replace(l.postgres.url, l.postgres.address, l.distant(l.postgres.address), 1), nil
}

func startPostgres(ctx context.Context) (p *postgres, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return nil, errors.New("PostgreSQL is not installed: on Debian, apt-get install postgresql")
	}
	p = &postgres{}
	p.dir, err = os.MkdirTemp("", "tenure-bench-postgres-")
	if err != nil {
		return nil, err
	}
	err = p.start(ctx, filepath.Dir(found[len(found)-1]))
	if err != nil {
		p.close()
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	return p, nil
}

func (p *postgres) start(ctx context.Context, bin string) error {
	owner, err := unprivileged(p.dir)
	if err != nil {
		return err
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(bin, name), append(args, "-D", p.dir)...)
		cmd.Dir = p.dir
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: owner}
		return cmd
	}
	if output, err := command("initdb", "-U", "bench", "-A", "trust").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	address := cluster.FreeAddresses(ctx, 1)[0]
	p.address = address
	p.url = fmt.Sprintf("postgres://bench@%s/postgres?sslmode=disable&pool_max_conns=64", address)
	server := command("postgres", "-h", "127.0.0.1", "-p", address[len("127.0.0.1:"):], "-k", p.dir)
	if err := server.Start(); err != nil {
		return err
	}
	p.cmd = server
	pool, err := pgxpool.New(ctx, p.url)
	if err != nil {
		return err
	}
	defer pool.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return until(ctx, 50*time.Millisecond, func() (bool, error) { return pool.Ping(ctx) == nil, nil })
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

func (p *postgres) close() {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // it may have died by itself
		_ = p.cmd.Wait()
	}
	_ = os.RemoveAll(p.dir)
}
