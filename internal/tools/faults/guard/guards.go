package guard

// A patch takes one guard out of one file of the library.
type patch struct {
	file, old, new string
	// breaks is how the violation begins that the checker must then report.
	breaks string
}

// guards is what -without can remove.
var guards = map[string]patch{
	"term-fence": {
		breaks: "G1:",
		file:   "election/term.go",
		old:    "Guards: []kv.Guard{kv.Created(t.key, t.token).AsFence(t.depose)},",
	},
	"attempt-fence": {
		breaks: "G2:",
		file:   "internal/jobs/schema/attempt.go",
		old:    "[]kv.Guard{sessionLives, jobUnchanged},",
		new:    "[]kv.Guard{sessionLives, jobUnchanged}[:0],",
	},
	"bound-join": {
		breaks: "G3:",
		file:   "election/campaign.go",
		old:    "slices.Clip(e.owner.Alive),",
		new:    "nil,",
	},
	"election-keys": {
		breaks: "G3:",
		file:   "internal/kv/ref.go",
		old:    "DeleteSpan(Prefix(r.Key(Elections + scope))),",
	},
	"catch-up": {
		breaks: "G9:",
		file:   "internal/hooks/sender/sender.go",
		old:    "Feed.Wait(ctx, term.Revision())",
		new:    "Feed.Wait(ctx, 0)",
	},
	"lane": {
		breaks: "G10:",
		file:   "internal/kv/commit_lane.go",
		old:    "Compare: []*pb.Compare{Modified(l.key, l.stored.Modified).compare()},",
	},
	"recover": {
		breaks: "G6 or G11:",
		file:   "internal/base/callback/callback.go",
		old:    "if value := recover(); value != nil {",
		new:    "if value := error(nil); value != nil {",
	},
	"batch-closed": {
		breaks: "G12:",
		file:   "internal/jobs/schema/batch.go",
		old:    "return []kv.Guard{open, exists}",
		new:    "return []kv.Guard{exists}",
	},
	"step-fence": {
		breaks: "G13:",
		file:   "workflow/journal.go",
		old:    ", kv.Reveal(j.call.Committer.Fence())}",
		new:    "}",
	},
	"signal-once": {
		breaks: "G13:",
		file:   "workflow/journal.go",
		old:    "if e.Received != nil {",
		new:    "if false {",
	},
	"pass-on": {
		breaks: "G13:",
		file:   "internal/jobs/schema/signal.go",
		old:    "return s.Starts && (run == nil ||",
		new:    "return false && (run == nil ||",
	},
	"stream-restart": {
		breaks: "G13:",
		file:   "internal/jobs/handler/stream.go",
		old:    "s.add(source, schema.Chunk{Drop: from})",
	},
	"key-order": {
		breaks: "G14:",
		file:   "internal/hooks/deliver/deliver.go",
		old:    "d.settings = h.WithDefaults()",
		new:    "d.settings = h.WithDefaults(); d.settings.OrderedByKey = false",
	},
	"dead-letters": {
		breaks: "G15:",
		file:   "internal/jobs/dispatch/archive.go",
		old:    "return d.limits.Failed\n",
		new:    "return d.limits.Succeeded\n",
	},
	"needed-events": {
		breaks: "G15:",
		file:   "internal/hooks/topic/trim.go",
		old:    "old, err = t.needs.neededByNone(ctx, hooks, retained, old)",
	},
	"undo": {
		breaks: "G16:",
		file:   "internal/jobs/schema/run.go",
		old:    "return r.MayHaveEffects() && o.state",
		new:    "return false && o.state",
	},
	"undo-blocks": {
		breaks: "G16:",
		file:   "internal/jobs/steps/end.go",
		old:    "if work.Job == nil && work.Func == nil {",
		new:    "if work.Job == nil && work.Func == nil { return nil;",
	},
	"undo-first": {
		breaks: "G16:",
		file:   "internal/jobs/steps/retry.go",
		old:    "if len(plan.Undos) > 0 {",
		new:    "if false {",
	},
	"role": {
		breaks: "G17:",
		file:   "internal/service/door.go",
		old:    "!slices.Contains(rule.roles, v.Role):",
		new:    "!slices.Contains(rule.roles, v.Role) && false:",
	},
	"scope": {
		breaks: "G17:",
		file:   "internal/service/door.go",
		old:    "return rule.confine(v, ctx, request{value: in})",
		new:    "_ = rule.confine(v, ctx, request{value: in}); return nil",
	},
	"audit": {
		breaks: "G17:",
		file:   "internal/service/audit/audit.go",
		old:    "return kv.WithRider(ctx, &c.rider), c",
		new:    "return ctx, c",
	},
	"archive-first": {
		breaks: "G18:",
		file:   "internal/jobs/dispatch/archive.go",
		old:    "return !d.archive.Attached ||",
		new:    "return true ||",
	},
	"outbox-position": {
		breaks: "G19:",
		file:   "internal/service/relay/term.go",
		old:    "kv.Encode(t.positionKey(), position, nil)",
		new:    "kv.Encode(t.positionKey(), 0, nil)",
	},
	"outbox-order": {
		breaks: "G19:",
		file:   "internal/service/relay/batch.go",
		old:    "isHeld && head.Row < it.ID {",
		new:    "isHeld && head.Row < 0 {",
	},
	"restore-bump": {
		breaks: "G20:",
		file:   "server/restore.go",
		old:    "max(now.UnixMicro(), revision+leastBump)",
		new:    "revision + 1",
	},
	"encrypt": {
		breaks: "payloads:",
		file:   "internal/payload/seal.go",
		old:    "if s.keeper.keys == nil && !hasMarker(content) {",
		new:    "if !hasMarker(content) {",
	},
	"named-blobs": {
		breaks: "payloads:",
		file:   "internal/payload/collect.go",
		old:    "err = c.dropNamed(ctx, unnamed)",
	},
}
