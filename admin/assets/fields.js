// The fields of the forms. An edit replaces all of a record's settings, so each must have a field: a test checks that.

const field = (name, label, type, hint, more) => ({name, label, type, hint, ...more});
const needed = (name, label, type, hint) => field(name, label, type, hint, {required: true});
const choice = (name, label, options, hint) => field(name, label, 'choice', hint, {options});
const advanced = (...fields) => fields.map(one => ({...one, advanced: true}));

export const nameField = needed('name', 'Name', 'word');
export const queueField = needed('queue', 'Queue', 'text');

export const queueFields = [
  field('concurrency', 'Jobs running at once', 'number', 'In all processes together. Empty means no limit.'),
  field('rate', 'Starts a second', 'number', 'Empty means no limit.'),
  field('burst', 'Starts at once', 'number', 'Under a rate. The default is 1.'),
  field('max_backlog', 'Unfinished jobs that make it full', 'number', 'The default is 1000000.'),
  ...advanced(
    field('keep_succeeded', 'Keep successes for', 'word', 'Such as 12h or 7d. The default is 1d.'),
    field('keep_succeeded_count', 'Successes to keep', 'number'),
    field('keep_succeeded_bytes', 'Bytes of successes to keep', 'number'),
    field('keep_failed', 'Keep failures for', 'word', 'By default, until someone retries or deletes them.'),
    field('keep_failed_count', 'Failures to keep', 'number'),
    field('keep_failed_bytes', 'Bytes of failures to keep', 'number'),
    field('keep_cancelled', 'Keep cancelled and expired jobs for', 'word', 'By default as failures, or else 14d.'),
    field('keep_cancelled_count', 'Cancelled jobs to keep', 'number'),
    field('keep_cancelled_bytes', 'Bytes of cancelled jobs to keep', 'number'),
    field('max_dead_letters', 'Cap on dead letters', 'number'),
    field('max_dead_letter_bytes', 'Cap on their bytes', 'number'),
    field('dedup', 'A chosen id deduplicates for', 'word', 'The default is 1h.'),
    field('tenant_weight', 'Each tenant’s weight', 'number'),
    field('tenant_concurrency', 'Each tenant’s jobs running at once', 'number'),
    field('tenant_rate', 'Each tenant’s starts a second', 'number'),
    field('tenant_burst', 'Each tenant’s starts at once', 'number'),
    field('tenant_max_backlog', 'Unfinished jobs that make a tenant full', 'number')),
];

export const tenantFields = [
  field('weight', 'Weight', 'number', 'Its share of the slot time, against the other tenants’. Empty fields take the queue’s defaults.'),
  field('concurrency', 'Jobs running at once', 'number'),
  field('rate', 'Starts a second', 'number'),
  field('burst', 'Starts at once', 'number'),
  field('max_backlog', 'Unfinished jobs that make it full', 'number'),
];

export const topicFields = [
  field('retention', 'Keep events for', 'word', 'The default is 72h.'),
  field('max_events', 'Most events', 'number', 'The default is 1000000.'),
  field('max_bytes', 'Most bytes', 'number', 'The default is 268435456.'),
  field('dedup', 'A chosen id deduplicates for', 'word', 'The default is 1h.'),
];

const workFields = [
  needed('kind', 'Kind', 'text'),
  field('args', 'Arguments', 'json', 'As JSON.'),
  ...advanced(
    field('workflow', 'It is a workflow’s run', 'check'),
    field('tenant', 'Tenant', 'text'),
    field('priority', 'Priority', 'signed', 'Higher starts first.'),
    field('expires', 'Expires', 'word', 'A duration such as 10m, or a time.'),
    field('concurrency_key', 'Concurrency key', 'text'),
    field('key_limit', 'Jobs of that key at once', 'number'),
    field('timeout', 'Timeout of each attempt', 'word'),
    field('max_attempts', 'Attempts', 'number', 'The default is 20.'),
    field('backoff', 'First back-off', 'word'),
    field('max_backoff', 'Longest back-off', 'word'),
    field('max_lost', 'Attempts that may be lost', 'number'),
    field('on_failure', 'Job to enqueue on failure', 'json'),
    field('on_cancel', 'Job to enqueue on cancel', 'json')),
];

export const jobFields = [
  ...workFields,
  field('id', 'Id', 'word', 'It deduplicates. Empty means a generated one.'),
  field('in', 'Start in', 'word', 'Such as 10m. Empty means now.'),
  ...advanced(
    field('batch', 'Batch', 'text'),
    field('unique_key', 'Unique key', 'text')),
];

export const scheduleFields = [
  needed('cron', 'When', 'word', 'A cron expression such as 30 2 * * *, a macro such as @daily, or @every 90s.'),
  field('tz', 'Time zone', 'word', 'Such as Europe/Berlin. The default is UTC.'),
  ...workFields,
  ...advanced(
    choice('dialect', 'Dialect', ['', 'tenure', 'aws', 'quartz', 'spring', 'kubernetes']),
    choice('overlap', 'If the last job has not finished', ['skip', 'allow', 'queue', 'replace', 'replace-idle']),
    choice('missed', 'Missed ticks to run', ['latest', 'skip', 'all']),
    field('max_missed', 'Most missed ticks to run', 'number'),
    field('calendar', 'Calendar', 'text'),
    choice('blocked', 'A tick on a calendar’s date goes to', ['', 'next', 'previous'], 'By default it is skipped.'),
    field('start', 'No tick before', 'word', 'Such as 2027-01-04T12:00:00Z.'),
    field('end', 'No tick after', 'word'),
    field('max_ticks', 'Stop after this many ticks', 'number'),
    field('jitter', 'Jitter', 'word')),
];

export const webhookFields = [
  needed('url', 'URL', 'word'),
  field('types', 'Types', 'list', 'Such as order.*, user.deleted. Empty means all.'),
  field('parallel', 'Calls at once', 'number', 'The default is 1, in order.'),
  field('ordered_by_key', 'Keep each ordering key in order', 'check'),
  field('max_attempts', 'Attempts', 'number', 'Empty means no limit but the age.'),
  ...advanced(
    field('headers', 'Headers', 'lines', 'Name: value on each line. A name alone keeps the value that is stored.'),
    field('timeout', 'Timeout of each call', 'word', 'The default is 15s.'),
    field('rate', 'Calls a second', 'number'),
    field('max_age', 'Give an event up after', 'word', 'The default is 24h.'),
    field('backoff', 'First back-off', 'word'),
    field('max_backoff', 'Longest back-off', 'word'),
    field('disable_after', 'Disable after failing for', 'word', 'The default is 72h.'),
    field('max_backlog', 'Give up events beyond a backlog of', 'number'),
    field('window', 'Events that a crash can repeat', 'number'),
    field('alert_topic', 'Alert topic', 'text'),
    field('call_events', 'Events in each call', 'number'),
    field('call_bytes', 'Bytes in each call', 'number'),
    field('call_wait', 'Wait for more events', 'word'),
    field('log_count', 'Entries in the log', 'number'),
    field('log_bytes', 'Bytes in the log', 'number'),
    field('no_log', 'Keep no log', 'check'),
    field('oauth_token_url', 'OAuth token URL', 'word'),
    field('oauth_client_id', 'OAuth client id', 'word'),
    field('oauth_client_secret', 'OAuth client secret', 'secret', 'Empty keeps the one that is stored.'),
    field('oauth_scopes', 'OAuth scopes', 'lines', 'One on each line.'),
    field('oauth_audience', 'OAuth audience', 'word')),
];

const signingField = choice('signing', 'Signing', ['', 'hmac', 'ed25519'], 'With ed25519 the receiver holds only a public key.');

export const newWebhookFields = [
  nameField,
  needed('topic', 'Topic', 'text'),
  ...webhookFields,
  ...advanced(
    signingField,
    field('secret', 'Secret', 'secret', 'Empty means a generated one.'),
    field('start', 'First event', 'word', 'now, oldest, a number or a time.')),
];

export const rotationFields = [
  field('overlap', 'The old secret also signs for', 'word', 'The default is 24h.'),
  ...advanced(signingField),
];

export const replayFields = [needed('from', 'From event', 'number'), needed('to', 'To event', 'number')];

export const signalFields = [needed('signal', 'Signal', 'word'), field('data', 'Payload', 'json', 'As JSON.')];
