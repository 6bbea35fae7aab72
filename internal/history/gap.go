package history

import (
	"cmp"
	"context"
	"slices"

	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/kv"
)

const gapsDir = "archive/gaps/"

// A Gap is a stretch of time of which the archive lacks something.
type Gap struct {
	Why GapReason `json:"why"`
	// Queue or Topic is set, and Count is how many jobs or events at most, if the gap is for lack of space.
	Queue string     `json:"queue,omitempty"`
	Topic string     `json:"topic,omitempty"`
	Count int64      `json:"count,omitempty"`
	From  stamp.Time `json:"from"`
	To    stamp.Time `json:"to"`

	Name string `json:"-"` // of its key
}

// A GapReason is why there is a gap.
type GapReason string

// The reasons, which package archive describes.
const (
	NoSpace     GapReason = "no_space"
	Restored    GapReason = "restored"
	WasDetached GapReason = "detached"
)

// Extend adds some jobs or events, with the times of the first and the last.
func (g *Gap) Extend(count int64, from, to stamp.Time) {
	g.Count += count
	g.From = stamp.Earliest(g.From, from)
	g.To = max(g.To, to)
}

// Put is the write that stores the gap. The first call names it.
func (g *Gap) Put(root kv.Root) kv.Write {
	g.Name = cmp.Or(g.Name, kv.Nonce())
	return kv.Write{Verb: "record a gap in the archive", Ops: []kv.Op{kv.Encode(root.Key(gapsDir+g.Name), g, nil)}}
}

// Delete is the write that forgets it.
func (g *Gap) Delete(root kv.Root) kv.Write {
	return kv.Write{Verb: "forget a gap in the archive", Ops: []kv.Op{kv.Delete(root.Key(gapsDir + g.Name))}}
}

// ReadGaps returns them latest first. A corrupt one is zero but for its name.
func ReadGaps(ctx context.Context, db *kv.DB) (gaps []Gap, _ error) {
	dir := db.Root().Key(gapsDir)
	for e, err := range db.Reader().Scan(ctx, kv.Prefix(dir)) {
		if err != nil {
			return nil, err
		}
		g, _, _ := kv.Decode[Gap](e)
		g.Name = e.Key[len(dir):]
		gaps = append(gaps, g)
	}
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(b.To, a.To) })
	return gaps, nil
}
