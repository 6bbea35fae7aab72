//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tenure/tenure/internal/base/backoff"
	"github.com/tenure/tenure/internal/tools/cluster"
	"github.com/tenure/tenure/internal/tools/faults/journal"
)

// onServe is the value of -etcd for three members that are "tenure serve".
const onServe = "serve"

var memberFaults = []fault{
	killLeader,
	restartAll,
	{name: "compact", inject: (*injector).compact},
	{name: "freeze-member", inject: (*injector).freezeMember},
	{name: "wipe-member", inject: (*injector).wipeMember},
	{name: "join-and-retire", inject: (*injector).joinAndRetire},
}

// anyMember waits until all are well, so that a fault leaves a quorum.
func (i *injector) anyMember() (*cluster.Member, error) {
	return i.etcd.Members[i.random.IntN(len(i.etcd.Members))], i.etcd.AwaitVoters(i.ctx, i.etcd.Members...)
}

func (i *injector) freezeMember() error {
	m, err := i.anyMember()
	if err == nil {
		err = m.Signal(syscall.SIGSTOP)
	}
	if err != nil {
		return err
	}
	i.wait(1, 6)
	return m.Signal(syscall.SIGCONT)
}

func (i *injector) wipeMember() error {
	m, err := i.anyMember()
	if err == nil {
		err = m.Wipe()
	}
	if err != nil {
		return err
	}
	i.wait(0, 3)
	if err := errors.Join(m.Start(), i.etcd.AwaitVoters(i.ctx, m)); err != nil {
		return err
	}
	return i.checkOneCluster()
}

func (i *injector) checkOneCluster() error {
	clusters := map[uint64]bool{}
	for _, m := range i.etcd.Members {
		status, err := cluster.Insist(i.ctx, func(ctx context.Context) (*clientv3.StatusResponse, error) {
			return i.etcd.Client.Status(ctx, m.Endpoint)
		})
		if err != nil {
			return err
		}
		clusters[status.Header.GetClusterId()] = true
	}
	if len(clusters) > 1 {
		return i.violate(errors.New("G20: the members have formed two clusters"))
	}
	return nil
}

// violate records a violation after which the run cannot go on, and returns it.
func (r *run) violate(violation error) error {
	r.violations = append(r.violations, violation.Error())
	return violation
}

func (i *injector) joinAndRetire() error {
	guest := i.etcd.Guest(i.ctx, "guest")
	if err := errors.Join(i.etcd.AwaitVoters(i.ctx, i.etcd.Members...), guest.Start(), i.etcd.AwaitVoters(i.ctx, guest)); err != nil {
		return errors.Join(err, guest.Wipe())
	}
	i.wait(1, 3)
	_, err := i.etcd.Tenure(i.ctx, "cluster", "remove", guest.Name)
	return errors.Join(err, guest.Wipe())
}

// A backup is a file, and the moment of the history that it has.
type backup struct {
	path string
	mark journal.Mark
}

// loseAfterBackup makes a backup, lets the load go on, and then kills everything. The nodes stand still during the backup, so that
// it is known which of their reports it has.
func (r *run) loseAfterBackup(ctx context.Context, b *backup) (err error) {
	b.path = filepath.Join(r.dir, "work", "backup")
	for _, n := range r.nodes {
		err = errors.Join(err, n.cmd.Process.Signal(syscall.SIGSTOP))
	}
	backoff.Sleep(ctx, time.Second) // for what they have sent to arrive
	output, failed := r.etcd.Tenure(ctx, "backup", b.path)
	var info struct {
		Revision int64 `json:"revision"`
	}
	err = errors.Join(err, failed, json.Unmarshal(output, &info))
	b.mark = r.journal.MarkAt(info.Revision)
	for _, n := range r.nodes {
		err = errors.Join(err, n.resume())
	}
	if err != nil {
		return err
	}

	backoff.Sleep(ctx, 5*time.Second)
	for _, n := range r.nodes {
		n.kill()
	}
	return r.journal.CatchUp(ctx, r.etcd.Client)
}

// restore judges the history so far, and then takes back all that followed the backup. What is left is a history in which every node
// crashed at that moment.
func (r *run) restore(ctx context.Context, b backup) (err error) {
	r.violations = append(r.violations, r.journal.JudgeSafety()...)
	for _, m := range r.etcd.Members {
		err = errors.Join(err, m.Wipe())
	}
	output, failed := r.etcd.Tenure(ctx, "restore", b.path, "--data-dir", r.etcd.Members[r.seed%3].Dir())
	var restored struct {
		Revision int64 `json:"revision"`
	}
	if err := errors.Join(err, failed, json.Unmarshal(output, &restored)); err != nil {
		return err
	}
	if last := r.journal.Revision(); restored.Revision <= last {
		return r.violate(fmt.Errorf("G20: the restore goes on at revision %d, and %d has been issued", restored.Revision, last))
	}
	r.injected["restore"]++
	r.journal.Rewind(b.mark, restored.Revision)
	for _, m := range r.etcd.Members {
		err = errors.Join(err, m.Start())
	}
	return errors.Join(err, r.etcd.AwaitVoters(ctx, r.etcd.Members...))
}

func (r *run) goOnAfterRestore(ctx context.Context) (err error) {
	for _, n := range r.nodes {
		err = errors.Join(err, n.start())
	}
	backoff.Sleep(ctx, 8*time.Second)
	return err
}
