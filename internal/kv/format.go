package kv

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/kv/rpc"
)

// Format is the one format that this release reads and writes.
const Format = 3

const formatKey = "format"

// MigratingKey is put as the format is raised, and deleted once the older data has been rewritten.
const MigratingKey = "migrating"

// checkFormat marks a new prefix with [Format], and upgrades an older one. It reads before it
// writes, so that a full etcd can still be opened and cleaned up.
func checkFormat(ctx context.Context, r *Reader, u upgrade) error {
	key := r.conn.root.Key(formatKey)
	found, _, err := r.GetAll(ctx, key, r.conn.root.Key(idKey))
	if err != nil {
		return err
	}
	stored := found[0]
	err = checkServer(ctx, r)
	if err == nil && !stored.Exists() {
		stored, err = r.conn.createIfAbsent(ctx, Op{Key: key, Value: formatValue()})
	}
	if err != nil {
		return err
	}
	version, err := formatOf(r.conn.root, stored)
	if err == nil && version < Format {
		err = u.run(ctx, r)
	}
	if err != nil {
		return err
	}
	return r.conn.identify(ctx, found[1])
}

func formatValue() []byte { return []byte(strconv.Itoa(Format)) }

// recheckFormat closes the store if its prefix is no longer in this release's format. An upgrade
// deletes the lanes as it raises the format, so a check whenever a lane opens shuts this
// release out, at no cost to a commit.
func recheckFormat(r *Reader) error {
	stored, _, err := r.Get(r.conn.process.Context(), r.conn.root.Key(formatKey))
	if err != nil || !stored.Exists() {
		return err
	}
	version, err := formatOf(r.conn.root, stored)
	if err == nil && version < Format {
		err = fmt.Errorf("prefix %q has been restored to format %d: start this process again, which upgrades it", r.conn.root, version)
	}
	if err != nil {
		notRevoked := r.conn.process.Stop(err)
		r.conn.process.Log.Error("the store is closed", zap.Error(err), zap.NamedError("revoke", notRevoked))
	}
	return err
}

// formatOf fails for a format that this release can neither read nor upgrade.
func formatOf(root Root, stored Entry) (int, error) {
	version, err := strconv.Atoi(string(stored.Value))
	switch {
	case err != nil || version < 1:
		return 0, fmt.Errorf("%q holds %.32q, not a format version: choose a prefix that nothing else uses", stored.Key, stored.Value)
	case version > Format:
		return 0, fmt.Errorf("prefix %q is in format %d, and this release reads up to %d: upgrade it", root, version, Format)
	}
	return version, nil
}

// checkServer refuses an etcd that is far too old, and warns of one that lacks fixes.
// It asks only one member, and a role need not be allowed to ask.
func checkServer(ctx context.Context, r *Reader) error {
	status, err := rpc.Once(ctx, rpc.TryTimeout(r.conn.process.Timeout, 0), func(ctx context.Context) (*pb.StatusResponse, error) {
		return pb.NewMaintenanceClient(r.conn.grpc).Status(ctx, &pb.StatusRequest{}, rpc.Options()...)
	})
	if errors.Is(err, rpctypes.ErrPermissionDenied) {
		r.conn.process.Log.Warn("etcd may need an upgrade", zap.Error(rpc.ErrVersionHidden))
	}
	if slices.ContainsFunc(status.GetErrors(), func(alarm string) bool { return strings.Contains(alarm, pb.AlarmType_NOSPACE.String()) }) {
		r.conn.process.NoteIfFull(rpc.ErrNoSpace)
	}
	err = rpc.CheckVersion(status.GetVersion())
	if err != nil && !errors.Is(err, rpc.ErrTooOld) {
		r.conn.process.Log.Warn("etcd should be upgraded", zap.Error(err))
		return nil
	}
	return err
}
