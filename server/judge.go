package server

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/kv/trust"
)

// This file decides, from what its peers say, what a member may do. It does no I/O.

// A refusal is why a member must not run on its data. A lasting one is recorded, since the peer that showed it may be away next time.
type refusal struct {
	reason  string
	lasting bool
}

func (r *refusal) Error() string { return r.reason }

const rejoinAdvice = "to have it join anew, empty its data folder and start it again"

// judgeData returns nil if a member may go on with the data that it has.
func judgeData(me greeting, answers []answer) *refusal {
	for _, peer := range answers {
		if peer.err != nil || peer.Cluster == "" || peer.Cluster == me.Cluster || peer.Refusal != "" {
			continue
		}
		canDecide := peer.HasLeader || peer.Alone
		switch {
		case peer.RestoredAt.After(me.RestoredAt) && (peer.Serving || canDecide && !me.Serving):
			return &refusal{lasting: peer.Serving, reason: fmt.Sprintf("this member's data is from before the restore of %s, which %s runs on: %s",
				peer.RestoredAt.Format(time.RFC3339), peer.address, rejoinAdvice)}
		case me.Serving || !canDecide:
		case me.RestoredAt.After(peer.RestoredAt):
			// A restore that has never run is given up for good. Started later, it would take the place of the work that the peer has done since.
			return &refusal{lasting: peer.Serving && me.Member == "", reason: fmt.Sprintf("this member has been restored, and %s still runs on other data: "+
				"to join that cluster, empty this member's data folder; to replace it, stop all members, empty the others' folders, and restore this one again", peer.address)}
		default:
			return &refusal{reason: fmt.Sprintf("%s belongs to another cluster: correct the list of peers; or stop whichever of the two has the wrong data, and empty its folder", peer.address)}
		}
	}
	return judgeSecret(me, answers)
}

// judgeSecret refuses a member that a majority of its peers does not trust. A minority may itself be wrong.
func judgeSecret(me greeting, answers []answer) *refusal {
	var strangers []string
	for _, peer := range answers {
		if trust.IsMismatch(peer.err) {
			strangers = append(strangers, peer.address)
		}
	}
	if me.Serving || len(strangers) <= len(me.Peers)/2 {
		return nil
	}
	return &refusal{reason: otherSecret(strings.Join(strangers, " and "))}
}

func otherSecret(who string) string {
	return fmt.Sprintf("this member shares no cluster secret with %s: give every member the same secret file", who)
}

// hasQuorum reports whether a member's cluster works without it.
func hasQuorum(me greeting, answers []answer) bool {
	return slices.ContainsFunc(answers, func(peer answer) bool { return peer.Cluster == me.Cluster && peer.HasLeader })
}

// isRemoved reports whether the cluster's leader no longer counts a member.
func isRemoved(me greeting, answers []answer) bool {
	return slices.ContainsFunc(answers, func(peer answer) bool {
		return peer.Cluster == me.Cluster && peer.Members != nil && !slices.Contains(peer.Members, me.Member)
	})
}

// A course is what a member without data does next: join through a peer, found the cluster, or wait for a reason.
type course struct {
	through *answer
	found   bool
	wait    string
}

// judgeEmpty has only the first of the peers found a cluster, and only if every one of them answers, is empty, and has the same list.
func judgeEmpty(me greeting, own string, answers []answer) course {
	var latest *answer
	for i, peer := range answers {
		if peer.err == nil && !peer.Empty && peer.Refusal == "" && (latest == nil || isLater(peer, *latest)) {
			latest = &answers[i]
		}
	}
	for _, peer := range answers {
		if latest != nil && peer.HasLeader && peer.Cluster != latest.Cluster {
			return course{wait: fmt.Sprintf("%s and %s belong to different clusters: correct the list of peers, or stop the one that is out of date", peer.address, latest.address)}
		}
	}
	if latest != nil && latest.HasLeader {
		return course{through: latest}
	}
	if latest != nil {
		return course{wait: fmt.Sprintf("%s has the cluster's data, and no quorum, so this member cannot join yet: %s", latest.address, noQuorumAdvice)}
	}

	var reasons []string
	for _, peer := range answers {
		switch {
		case trust.IsMismatch(peer.err):
			reasons = append(reasons, otherSecret(peer.address))
		case peer.err != nil:
			reasons = append(reasons, fmt.Sprintf("%s does not answer: start it, or correct the list of peers", peer.address))
		case !peer.Empty:
			reasons = append(reasons, fmt.Sprintf("%s has data that it may not use: see its log", peer.address))
		case !slices.Equal(peer.Peers, me.Peers):
			reasons = append(reasons, fmt.Sprintf("%s has the peers %q, and this member %q: give all the same list", peer.address, peer.Peers, me.Peers))
		}
	}
	if len(reasons) > 0 {
		return course{wait: "this member has no data, and a new cluster is founded only when every peer answers and is empty; " + strings.Join(reasons, "; ")}
	}
	return course{found: own == me.Peers[0]}
}

const noQuorumAdvice = `start the other members that have data; if most are lost for good, stop the survivor, run "tenure cluster recover" on its folder, and start it again`

// isLater prefers the later cluster, and in one cluster a voter that has a quorum.
func isLater(a, b answer) bool {
	if !a.RestoredAt.Equal(b.RestoredAt) {
		return a.RestoredAt.After(b.RestoredAt)
	}
	return a.HasLeader && (!b.HasLeader || b.Learner)
}
