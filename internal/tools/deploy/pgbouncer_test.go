package deploy

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/postgres"
	"github.com/tenure/tenure/scheduler"
)

// bouncer starts PgBouncer in transaction mode, with a role that is no superuser. It wipes each session after each transaction.
func bouncer(t *testing.T) (url string) {
	ctx := Context(t)
	server := Must(cluster.StartPostgres(ctx))(t)
	t.Cleanup(server.Close)
	root := Must(pgx.Connect(ctx, server.URL))(t)
	Must(root.Exec(ctx, "CREATE ROLE app LOGIN; CREATE SCHEMA tenure AUTHORIZATION app"))(t)
	require.NoError(t, root.Close(ctx))

	address := cluster.FreeAddresses(ctx, 1)[0]
	_, own, _ := net.SplitHostPort(address)
	_, behind, _ := net.SplitHostPort(server.Address)
	settings := fmt.Sprintf(`[databases]
shop = host=127.0.0.1 port=%s dbname=postgres user=app
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_reset_query_always = 1
`, behind, own)
	if os.Geteuid() == 0 {
		settings += "user = nobody\n"
	}
	file := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(file, []byte(settings), 0o600))
	cmd := exec.CommandContext(t.Context(), "pgbouncer", file)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	url = "postgres://app@" + address + "/shop?sslmode=disable"
	Until(t, "it answers", func() bool {
		conn, err := pgx.Connect(ctx, url)
		return err == nil && conn.Close(ctx) == nil
	})
	return url
}

func TestTheOutboxBehindPgBouncer(t *testing.T) {
	t.Parallel()
	ctx, url := Context(t), bouncer(t)
	require.Contains(t, run(t, "", binary, "postgres", "migrate", "--database", url), "migrated")
	etcd := Start(t)
	start(t, "serve", "--listen", "127.0.0.1:0", "--no-auth", "--endpoints", etcd.Endpoint(), "--outbox", url, "--outbox-keep", "1s")

	const jobs = 200
	done := make(chan int, jobs)
	count := scheduler.NewKind[int]("count")
	for _, mode := range []string{"exec", "simple_protocol"} {
		pool := Must(pgxpool.New(ctx, url+"&default_query_exec_mode="+mode))(t)
		t.Cleanup(pool.Close)
		worker := Must(scheduler.New(etcd.Store(mode), scheduler.Config{}))(t)
		require.NoError(t, scheduler.Handle(worker, count, func(ctx context.Context, job *scheduler.Attempt, n int) error {
			n, err := postgres.Once(ctx, pool, job, "echo", func(pgx.Tx) (int, error) { return n, nil })
			if err == nil {
				done <- n
			}
			return err
		}))
		stop := Run(t, worker.Run)

		var outbox postgres.Outbox
		var callers errgroup.Group
		var want, got []int
		for n := range jobs {
			want = append(want, n)
			callers.Go(func() error {
				return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) (err error) {
					if n%2 == 0 {
						_, err = outbox.Enqueue(ctx, tx, count.Job(n))
					} else {
						_, err = tx.Exec(ctx, "SELECT tenure.enqueue(jsonb_build_object('kind', 'count', 'args', $1::integer))", n)
					}
					return err
				})
			})
		}
		require.NoError(t, callers.Wait())
		for range jobs {
			got = append(got, Receive(t, done))
		}
		require.ElementsMatch(t, want, got)
		Until(t, "the tables are empty again", func() bool {
			var rows int
			require.NoError(t, pool.QueryRow(ctx, "SELECT (SELECT count(*) FROM tenure.outbox) + (SELECT count(*) FROM tenure.once)").Scan(&rows))
			return rows == 0
		})
		require.NoError(t, stop())
	}
}
