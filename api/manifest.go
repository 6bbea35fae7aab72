package api

// The operations on files of settings.
var (
	Apply  = write[Manifest, Applied]("apply", "Create or update queues, tenants, topics, webhooks, calendars, schedules and the portal from YAML or JSON").large().slow()
	Export = read[Nothing, Exported]("export", `Write what is stored as a file for "apply", without secrets`).slow()
	// ExportWhole counts as a write, so that a read-only dashboard refuses it and the audit trail has it.
	ExportWhole = write[Nothing, Exported]("export/whole-urls", "Export with the paths and queries of URLs, and the headers of tenure.http jobs, which may be secrets").slow()
)

// A Manifest is a file to apply. The keys of its entries are those of [QueueSpec], [TenantSpec], [TopicSpec], [WebhookSpec],
// [CalendarSpec], [ScheduleSpec] and [PortalSpec].
type Manifest struct {
	Text   string `json:"text" private:"true" required:"true" doc:"the file's content"`
	File   string `json:"file,omitempty" doc:"the file's name, for messages"`
	DryRun bool   `json:"dry_run,omitempty" doc:"only show what would change"`
	Strict bool   `json:"strict,omitempty" doc:"fail, and change nothing, if there is a warning"`
	Owner  string `json:"owner,omitempty" doc:"record that what the file lists belongs to this name"`
	Prune  bool   `json:"prune,omitempty" doc:"remove what belongs to the owner and is no longer listed; queues and tenants only lose their limits, and topics stay"`
}

// Applied is what has been done about a file, or would be.
type Applied struct {
	Steps []AppliedStep `json:"steps"`
	Warnings
}

// An AppliedStep is about one entry.
type AppliedStep struct {
	Kind      string   `json:"kind"`
	Name      string   `json:"name"`
	Queue     string   `json:"queue,omitempty"`
	Action    Effect   `json:"action"`
	Changes   []Change `json:"changes,omitempty"`
	Secret    string   `json:"secret,omitempty"`     // if one was generated
	PublicKey string   `json:"public_key,omitempty"` // likewise
}

// A Change is one setting that differs.
type Change struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// An Effect says what a step does.
type Effect string

// The effects.
const (
	Create    Effect = "create"
	Update    Effect = "update"
	Unchanged Effect = "unchanged"
	Delete    Effect = "delete"
	Reset     Effect = "reset"
	// Disown leaves alone what someone else has made under a name that the owner once listed.
	Disown Effect = "disown"
)

// Exported is that file.
type Exported struct {
	Text string `json:"text"`
	Warnings
}
