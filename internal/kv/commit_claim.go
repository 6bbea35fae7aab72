package kv

import "slices"

// A claim is a key that at most one holder has, such as the key of a unique job. A write that
// wants it is made as if it were free, and its first guard checks that, [Guard.OrRebuild]. If it is not, the
// commit finds the holder in the refusal, has the write made anew, and is sent again.
// So such a write needs no read, and can be part of any commit.

// OrRebuild returns g such that, if it fails, its write is replaced by the one that rebuild makes
// from what g found. The commit then goes on. The new write must be no wider than the first.
func (g Guard) OrRebuild(rebuild func(found Entry) Write) Guard {
	g.rebuild = rebuild
	g.readsValue = true
	return g
}

// claim returns the key that w claims, if any.
func (w *Write) claim() (key string, ok bool) {
	if !w.Claims {
		return "", false
	}
	return w.Guards[0].Key, true
}

// rebuilt returns the txn's writes with those replaced whose guards call for it, or nil if none do.
func (tx *txn) rebuilt(failed []failedGuard) []Write {
	var writes []Write
	done := map[int]bool{}
	for _, f := range failed {
		g := tx.guards[f.guard]
		if g.fence || g.origin {
			return nil
		}
		if g.rebuild == nil || done[g.write] {
			continue
		}
		if writes == nil {
			writes = slices.Clone(tx.writes)
		}
		writes[g.write] = g.rebuild(f.found).replacing(&writes[g.write])
		done[g.write] = true
	}
	return writes
}

// mergeClaims deals with the claims that meet within one commit, since etcd checks all guards
// before any operation, and refuses two operations on one key.
//
//   - Of two writes that claim one key, the first stands, unless the second [Write.Supersedes].
//   - A claim that the commit also releases passes straight to its new holder.
func mergeClaims(writes []Write) []Write {
	var claimants map[string]int
	for i := range writes {
		key, ok := writes[i].claim()
		if !ok {
			continue
		}
		if claimants == nil {
			claimants = map[string]int{}
			writes = slices.Clone(writes)
		}
		dropped, taken := claimants[key]
		if taken && !writes[i].Supersedes {
			dropped = i
		} else {
			claimants[key] = i
		}
		if taken {
			writes[dropped] = Write{Verb: writes[dropped].Verb, Name: writes[dropped].Name}
		}
	}
	if claimants == nil {
		return writes
	}
	isReleased := func(op Op) bool {
		_, claimed := claimants[op.Key]
		return claimed && op.remove && op.end == ""
	}
	for i := range writes {
		n := slices.IndexFunc(writes[i].Ops, isReleased)
		for n >= 0 {
			key := writes[i].Ops[n].Key
			claimant := &writes[claimants[key]]
			claimant.Guards = claimant.Guards[1:]
			delete(claimants, key)
			writes[i].Ops = slices.Concat(writes[i].Ops[:n], writes[i].Ops[n+1:])
			n = slices.IndexFunc(writes[i].Ops, isReleased)
		}
	}
	return writes
}
