//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/hibiken/asynq"

	"github.com/tenure/tenure/internal/tools/cluster"
)

// An asynqQueue is asynq on a new Redis that syncs every write, as etcd and PostgreSQL do.
type asynqQueue struct {
	client    *asynq.Client
	server    *asynq.Server
	inspector *asynq.Inspector
	handle    func(due time.Time)
}

func (l *lab) onAsynq(ctx context.Context, slots int, handle func(due time.Time), measure func(queue) (float64, error)) (float64, error) {
	address, stop, err := l.startRedis(ctx)
	if err != nil {
		return 0, fmt.Errorf("start Redis (on Debian, apt-get install redis-server): %w", err)
	}
	defer stop()
	redis := asynq.RedisClientOpt{Addr: l.distant(address), PoolSize: slots + 64}
	q := asynqQueue{
		client:    asynq.NewClient(redis),
		server:    asynq.NewServer(redis, asynq.Config{Concurrency: slots, TaskCheckInterval: 20 * time.Millisecond, LogLevel: asynq.FatalLevel}),
		inspector: asynq.NewInspector(redis),
		handle:    handle,
	}
	value, err := measure(q)
	q.server.Shutdown()
	return value, errors.Join(err, q.client.Close(), q.inspector.Close())
}

func (l *lab) startRedis(ctx context.Context) (address string, stop func(), _ error) {
	dir, err := os.MkdirTemp(l.dir, "redis-")
	if err != nil {
		return "", nil, err
	}
	address = cluster.FreeAddresses(ctx, 1)[0]
	host, port, _ := net.SplitHostPort(address)
	server := exec.CommandContext(ctx, "redis-server",
		"--bind", host, "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes", "--appendfsync", "always")
	if err := server.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = server.Process.Kill() // it may have died by itself
		_ = server.Wait()
	}
	probe := asynq.NewClient(asynq.RedisClientOpt{Addr: address})
	defer func() { _ = probe.Close() }()
	starting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := until(starting, 50*time.Millisecond, func() (bool, error) { return probe.Ping() == nil, nil }); err != nil {
		stop()
		return "", nil, err
	}
	return address, stop, nil
}

func (q asynqQueue) enqueue(ctx context.Context) error {
	args, err := json.Marshal(hundredBytes)
	if err != nil {
		return err
	}
	_, err = q.client.EnqueueContext(ctx, asynq.NewTask(kind.Name(), args), asynq.Retention(time.Hour))
	return err
}

// fill ignores the times, which no race with asynq uses.
func (q asynqQueue) fill(ctx context.Context, due []time.Time) error {
	return inParallel(len(due), func(int) error { return q.enqueue(ctx) })
}

func (q asynqQueue) start(context.Context) error {
	return q.server.Start(asynq.HandlerFunc(func(_ context.Context, task *asynq.Task) error {
		var args payload
		q.handle(time.Time{})
		return json.Unmarshal(task.Payload(), &args)
	}))
}

func (q asynqQueue) finished(ctx context.Context) (time.Time, error) {
	err := until(ctx, 2*time.Millisecond, func() (bool, error) {
		stored, succeeded, err := q.count(ctx)
		return stored == succeeded, err
	})
	return time.Now(), err
}

func (q asynqQueue) count(context.Context) (stored, succeeded int, err error) {
	info, err := q.inspector.GetQueueInfo("default")
	if err != nil {
		return 0, 0, err
	}
	return info.Size, info.Completed, nil
}
