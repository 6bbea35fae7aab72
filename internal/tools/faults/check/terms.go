package check

import (
	"slices"
	"strconv"
	"strings"
)

// terms is the judge's memory for G1 to G4.
type terms struct {
	leading map[string]int64 // the token that leads each election now
	spells  map[spellID]*spell
}

type spellID struct {
	election string
	token    int64
}

// A spell is a webhook's term, with the URL and the cursor that it found, and the
// cursor that it left.
type spell struct {
	url         string
	from, until int64
}

func newTerms() terms { return terms{leading: map[string]int64{}, spells: map[spellID]*spell{}} }

// holder is an election's oldest key.
func (j *judge) holder(election string) (first Change) {
	for key := range j.dirs[election] {
		if c := j.state[key]; first.Created == 0 || c.Created < first.Created {
			first = c
		}
	}
	return first
}

func webhookElection(name string) string { return "elections/@tenure.webhooks/" + name + "/deliver/" }

// electionOf is the election whose leader alone may make a change, if there is one.
func (j *judge) electionOf(c Change) string {
	part := strings.Split(c.Key, "/")
	switch {
	case c.Created == 0:
	case part[0] == "queues" && (part[2] == "positions" || part[2] == "jobs" && j.byLeader(c)):
		return "elections/@tenure.queues/" + part[1] + "/dispatch/"
	case part[0] == "hooks" && (part[3] == "head" || part[3] == "tail"):
		return "elections/@tenure.topics/" + part[2] + "/number/"
	case part[0] == "hooks" && part[3] == "cursor" && decode[cursor](j, c).Saves > decode[cursor](j, j.state[c.Key]).Saves:
		return webhookElection(part[2])
	}
	return ""
}

// fenced is G1 and G2: whatever was written for a term was written while it led. The
// load's own leaders name their election and token in a key.
func (j *judge) fenced(c Change) {
	if name, ok := strings.CutPrefix(c.Key, "records/beats/"); ok && c.Created != 0 {
		part := strings.Split(name, ":")
		if first := j.holder("elections/" + part[0] + "/"); part[1] != strconv.FormatInt(first.Created, 10) {
			j.violate("G1", "term %s of %s wrote while %s led", part[1], part[0], str(first.Created))
		}
	}
	if election := j.electionOf(c); election != "" {
		if first := j.holder(election); j.writers[first.Key] != j.writer || first.Created == 0 {
			j.violate("G2", "%s wrote %s while [%s] led", j.writer, c.Key, j.writers[first.Key])
		}
	}
}

// followTerms checks that tokens grow, and notes the terms of webhooks.
func (j *judge) followTerms() {
	for _, c := range j.changes {
		election := dir(c.Key)
		name, isWebhook := strings.CutPrefix(election, "hooks/webhooks/")
		if isWebhook {
			election = webhookElection(strings.TrimSuffix(name, "/"))
		}
		first := j.holder(election)
		if !strings.HasPrefix(election, "elections/") || first.Created == 0 {
			continue
		}
		if first.Created < j.leading[election] {
			j.violate("G1", "the token of %s fell to %s", election, str(first.Created))
		}
		j.leading[election] = first.Created
		if part := strings.Split(election, "/"); part[1] == "@tenure.webhooks" {
			id := spellID{election: election, token: first.Created}
			floor := j.cursorOf(part[2]).floor()
			if j.spells[id] == nil {
				j.spells[id] = &spell{url: j.specOf(part[2]).URL, from: floor}
			}
			j.spells[id].until = floor
		}
	}
}

// ownerOf is the key without which another must not exist, if there is one.
func ownerOf(key string) string {
	switch part := strings.Split(key, "/"); {
	case len(part) < 3:
	case part[0] == "deliveries":
		return "hooks/webhooks/" + part[1] + "/spec"
	case part[1] == "webhooks", part[1] == "@tenure.webhooks":
		return "hooks/webhooks/" + part[2] + "/spec"
	case part[1] == "@owners":
		return "records/owners/" + part[2]
	}
	return ""
}

// deletesAreFinal is G3, and sees the state after the revision.
func (j *judge) deletesAreFinal() {
	for _, c := range j.changes {
		if owner := ownerOf(c.Key); c.Created != 0 && owner != "" && j.state[owner].Created == 0 {
			j.violate("G3", "%s was written after its owner's delete", c.Key)
		}
		if c.Created != 0 || ownerOf(c.Key) != c.Key && dir(c.Key) != "records/owners/" {
			continue
		}
		for folder, keys := range j.dirs {
			if ownerOf(folder+"-") == c.Key && len(keys) > 0 {
				j.violate("G3", "keys in %s outlived the delete of their owner", folder)
			}
		}
	}
}

// electionKeyWentRightly is the rest of G3: no node sweeps another's key.
func (j *judge) electionKeyWentRightly(c Change) {
	if c.Created != 0 || !strings.HasPrefix(c.Key, "elections/") || j.writer == "" || j.writer == j.writers[c.Key] {
		return
	}
	if !slices.Contains(j.changes, Change{Revision: j.revision, Key: ownerOf(c.Key)}) {
		j.violate("G3", "%s removed %s, which was %s's", j.writer, c.Key, j.writers[c.Key])
	}
}

// stopLeftNothing is G4, and reports whether the history has reached the stop.
func (j *judge) stopLeftNothing(stop Report) bool {
	if j.revision < stop.Numbers[0] {
		return false
	}
	for key, writer := range j.writers {
		if writer == stop.Process && !strings.HasPrefix(key, "lanes/") && !isNote(key) {
			j.violate("G4", "%s left %s when it stopped", writer, key)
		}
	}
	return true
}

// isNote is true of a key that a leader puts on a worker's lease.
func isNote(key string) bool {
	return strings.Contains(key, "/workers/") && !strings.HasSuffix(key, "/")
}
