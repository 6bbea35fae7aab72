package migrate

import (
	"context"
	"strings"

	"github.com/tenure/tenure/internal/kv"
)

// claimsPerCommit fits etcd's default limits.
const claimsPerCommit = 50

// A claim is the key by which a job holds its unique key.
type claim struct {
	kv.Entry
	holder string // the key of that job's record
}

// giveClaimsTheirTenants is for format 2, in which all tenants shared their unique keys.
func giveClaimsTheirTenants(ctx context.Context, db *kv.DB) error {
	prefix := db.Root().Key("claims/")
	var claims []claim
	for e, err := range db.Reader().Scan(ctx, kv.Prefix(prefix)) {
		if err != nil {
			return err
		}
		segments := strings.Split(e.Key[len(prefix):], "/")
		if len(segments) != 3 || segments[1] != "unique" {
			continue
		}
		held, _, _ := kv.Decode[struct {
			Job string `json:"job"`
		}](e) // a corrupt one has no holder
		claims = append(claims, claim{Entry: e, holder: db.Root().Key("queues/" + segments[0] + "/jobs/" + kv.Escape(held.Job))})
		if len(claims) < claimsPerCommit {
			continue
		}
		if err := moveClaims(ctx, db, claims); err != nil {
			return err
		}
		claims = nil
	}
	return moveClaims(ctx, db, claims)
}

func moveClaims(ctx context.Context, db *kv.DB, claims []claim) error {
	if len(claims) == 0 {
		return nil
	}
	keys := make([]string, len(claims))
	for i, c := range claims {
		keys[i] = c.holder
	}
	holders, _, err := db.Reader().GetAll(ctx, keys...)
	if err != nil {
		return err
	}
	move := kv.Write{Verb: "move claims"}
	for i, c := range claims {
		job, _, _ := kv.Decode[struct {
			Tenant string `json:"tenant"`
		}](holders[i]) // a corrupt one has no tenant
		if job.Tenant != "" {
			move.Guards = append(move.Guards, kv.Modified(c.Key, c.Modified))
			move.Ops = append(move.Ops, kv.Delete(c.Key), kv.Op{Key: c.Key + "/" + kv.Escape(job.Tenant), Value: c.Value})
		}
	}
	if len(move.Ops) > 0 {
		_, err = db.Committer().Commit(ctx, move)
	}
	return err
}
