// The API's requests and answers.
// Generated from the server's OpenAPI document. To update it: go -C internal/tools test ./sdk -run Types -update

/** Such as "500ms", "1h30m" or "7d". */
export type Duration = `${number}${string}${"s" | "m" | "h" | "d" | "w"}`;

/** A later server may have more. */
export type Code =
  | "batch_closed"
  | "busy"
  | "conflict"
  | "corrupt"
  | "dead_letters_full"
  | "exists"
  | "forbidden"
  | "has_work"
  | "id_taken"
  | "in_use"
  | "internal"
  | "invalid"
  | "method_not_allowed"
  | "no_archive"
  | "no_blobs"
  | "no_key"
  | "no_space"
  | "not_found"
  | "queue_full"
  | "tenant_full"
  | "too_large"
  | "topic_full"
  | "unauthenticated"
  | "unavailable"
  | "unknown_outcome"
  | "wrong_state";

export interface Act {
  actor: string;
  operation: string;
  time: string;
}

export interface Answer {
  outcome: string;
  reason?: string;
  request_id: string;
  value?: unknown;
}

export interface Applied {
  steps: AppliedStep[];
  warnings?: string[];
}

export interface AppliedStep {
  action: string;
  changes?: Change[];
  kind: string;
  name: string;
  public_key?: string;
  queue?: string;
  secret?: string;
}

export interface Batch {
  cancel_on_failure?: boolean;
  cancelled: number;
  close_by?: string;
  closed_at?: string;
  expired: number;
  failed: number;
  finished_at?: string;
  follow_ups?: Link[];
  incarnation: number;
  last_act?: Act;
  name: string;
  opened_at?: string;
  parent?: Link;
  problem?: string;
  queue: string;
  state: string;
  succeeded: number;
  timed_out?: boolean;
  total: number;
  unfinished: number;
}

export interface Change {
  field: string;
  from: string;
  to: string;
}

export interface Chunk {
  attempt: number;
  drop_from?: number;
  number: number;
  step?: string;
  value?: unknown;
}

export interface Error {
  applied?: Applied;
  code: Code;
  error: string;
  field?: string;
  receipts?: Receipt[];
  unknown?: unknown;
}

export interface Job {
  /** the job's arguments */
  args?: unknown;
  /** the wait after the first failure, which doubles (default 1s) */
  backoff?: string;
  batch?: string;
  behind?: string;
  blocked?: string;
  /** jobs that share it run one at a time */
  concurrency_key?: string;
  /** start once no job with its debounce key has been enqueued for this long */
  debounce?: string;
  /** the key by which it replaces a waiting job (default: the concurrency key) */
  debounce_key?: string;
  /** the longest that the job's start is put off (default: ten times the debounce) */
  debounce_max?: string;
  due_at?: string;
  enqueued_at: string;
  errors?: JobError[];
  /** when it is too late to start the job: this long after its enqueuing or its tick, or (not in a schedule) at this time */
  expires?: string;
  failures: number;
  finished_at?: string;
  follows?: Link;
  id: string;
  incarnation: number;
  /** how many jobs of the concurrency key run at once (default 1, in order) */
  key_limit?: number;
  /** the kind of job */
  kind: string;
  /** a label to find the job by; its follow-ups and children inherit it */
  labels?: Record<string, string>;
  last_act?: Act;
  lost: number;
  /** how many attempts may fail (default 20) */
  max_attempts?: number;
  /** the longest wait (default 1h) */
  max_backoff?: string;
  /** how many attempts may be lost with their worker (default 10) */
  max_lost?: number;
  omitted?: string;
  /** a job to enqueue if this job is cancelled */
  on_cancel?: NewJob;
  /** a job to enqueue if this job fails for good or expires */
  on_failure?: NewJob;
  parent?: Link;
  /** higher starts first */
  priority?: number;
  progress?: unknown;
  /** the queue (default: the kind's own, or else default) */
  queue?: string;
  result?: unknown;
  schedule?: string;
  scheduled_at: string;
  started_at?: string;
  state: string;
  /** the customer that the job is for */
  tenant?: string;
  /** the limit on each attempt */
  timeout?: string;
  trimmed?: boolean;
  /** enqueue nothing while an unfinished job has this kind, tenant and arguments */
  unique_args?: boolean;
  /** enqueue nothing while an unfinished job has this key */
  unique_key?: string;
  unread_signals?: number;
  why?: string;
  worker?: string;
  /** the job is the run of a workflow */
  workflow?: boolean;
}

export interface JobError {
  at: string;
  attempt: number;
  headline: string;
  node: string;
  text: string;
}

export interface Link {
  name: string;
  queue: string;
}

export interface NewEvent {
  /** the payload's media type, if it is not JSON */
  content_type?: string;
  /** the payload, as JSON */
  data?: unknown;
  /** the payload, byte for byte */
  data_base64?: string;
  /** an id, which deduplicates (default: generated) */
  id?: string;
  /** a label to find the event by */
  labels?: Record<string, string>;
  /** what the event is about; a webhook that orders by key keeps such events in order */
  ordering_key?: string;
  /** its topic */
  topic: string;
  /** the event's type, such as order.paid */
  type: string;
}

export interface NewJob {
  /** the job's arguments */
  args?: unknown;
  /** do not start before this time, in RFC 3339 */
  at?: string;
  /** the wait after the first failure, which doubles (default 1s) */
  backoff?: string;
  /** a batch to join, which is opened if need be */
  batch?: string;
  /** jobs that share it run one at a time */
  concurrency_key?: string;
  /** start once no job with its debounce key has been enqueued for this long */
  debounce?: string;
  /** the key by which it replaces a waiting job (default: the concurrency key) */
  debounce_key?: string;
  /** the longest that the job's start is put off (default: ten times the debounce) */
  debounce_max?: string;
  /** when it is too late to start the job: this long after its enqueuing or its tick, or (not in a schedule) at this time */
  expires?: string;
  /** an id, which deduplicates (default: generated) */
  id?: string;
  /** do not start for this long */
  in?: string;
  /** how many jobs of the concurrency key run at once (default 1, in order) */
  key_limit?: number;
  /** the kind of job */
  kind: string;
  /** a label to find the job by; its follow-ups and children inherit it */
  labels?: Record<string, string>;
  /** how many attempts may fail (default 20) */
  max_attempts?: number;
  /** the longest wait (default 1h) */
  max_backoff?: string;
  /** how many attempts may be lost with their worker (default 10) */
  max_lost?: number;
  /** a job to enqueue if this job is cancelled */
  on_cancel?: NewJob;
  /** a job to enqueue if this job fails for good or expires */
  on_failure?: NewJob;
  /** higher starts first */
  priority?: number;
  /** the queue (default: the kind's own, or else default) */
  queue?: string;
  /** the customer that the job is for */
  tenant?: string;
  /** the limit on each attempt */
  timeout?: string;
  /** enqueue nothing while an unfinished job has this kind, tenant and arguments */
  unique_args?: boolean;
  /** enqueue nothing while an unfinished job has this key */
  unique_key?: string;
  /** the job is the run of a workflow */
  workflow?: boolean;
}

export interface NewSignal {
  /** its payload */
  data?: unknown;
  /** its id */
  id: string;
  /** start a run only if there is none, and not if one has ended */
  no_reuse?: boolean;
  /** the queue, which by default is the one named default */
  queue?: string;
  /** an id with which it is sent only once, however often this is repeated */
  request_id?: string;
  /** the signal's name */
  signal: string;
  /** a run to start under that id, if there is none or it has ended */
  start?: NewJob;
}

export interface Policy {
  /** the wait after the first failure, which doubles (default 1s) */
  backoff?: string;
  /** how many attempts may fail (default 20) */
  max_attempts?: number;
  /** the longest wait (default 1h) */
  max_backoff?: string;
  /** the limit on each attempt */
  timeout?: string;
}

export interface Receipt {
  id: string;
  outcome: string;
  queue?: string;
}

export interface RunState {
  outcome?: string;
  revision: number;
  value?: unknown;
}

export interface Tail {
  after: number;
  after_progress: number;
  after_writer: number;
  chunks: Chunk[];
  outcome?: string;
  progress?: unknown;
}

export interface WorkerHello {
  /** how much of its capacity the handlers of its earlier connections still hold */
  busy?: number;
  /** how many jobs it runs at once, in all queues together */
  capacity: number;
  /** how long running jobs get to finish when it stops (default 20s) */
  grace?: string;
  /** the kinds that it works */
  kinds: WorkerKind[];
  /** its name among the nodes */
  name: string;
  /** the version of the protocol that it speaks */
  protocol: number;
  /** the queues that it works (default: all that its key reaches) */
  queues?: string[];
}

export interface WorkerKind {
  /** the wait after the first failure, which doubles (default 1s) */
  backoff?: string;
  /** how many attempts may fail (default 20) */
  max_attempts?: number;
  /** the longest wait (default 1h) */
  max_backoff?: string;
  /** its name */
  name: string;
  /** the limit on each attempt */
  timeout?: string;
  /** the version of the workflow's code */
  version?: number;
  /** it is a workflow */
  workflow?: boolean;
}

export interface Write {
  /** a job to enqueue */
  enqueue?: NewJob;
  /** an event to publish */
  publish?: NewEvent;
  /** a signal to send */
  signal?: NewSignal;
}

export interface JobOptions {
  /** do not start before this time, in RFC 3339 */
  at?: Date;
  /** the wait after the first failure, which doubles (default 1s) */
  backoff?: Duration;
  /** a batch to join, which is opened if need be */
  batch?: string;
  /** jobs that share it run one at a time */
  concurrency_key?: string;
  /** start once no job with its debounce key has been enqueued for this long */
  debounce?: Duration;
  /** the key by which it replaces a waiting job (default: the concurrency key) */
  debounce_key?: string;
  /** the longest that the job's start is put off (default: ten times the debounce) */
  debounce_max?: Duration;
  /** when it is too late to start the job: this long after its enqueuing or its tick, or (not in a schedule) at this time */
  expires?: Duration | Date;
  /** an id, which deduplicates (default: generated) */
  id?: string;
  /** do not start for this long */
  in?: Duration;
  /** how many jobs of the concurrency key run at once (default 1, in order) */
  key_limit?: number;
  /** a label to find the job by; its follow-ups and children inherit it */
  labels?: Record<string, string>;
  /** how many attempts may fail (default 20) */
  max_attempts?: number;
  /** the longest wait (default 1h) */
  max_backoff?: Duration;
  /** how many attempts may be lost with their worker (default 10) */
  max_lost?: number;
  /** a job to enqueue if this job is cancelled */
  on_cancel?: NewJob;
  /** a job to enqueue if this job fails for good or expires */
  on_failure?: NewJob;
  /** higher starts first */
  priority?: number;
  /** the queue (default: the kind's own, or else default) */
  queue?: string;
  /** the customer that the job is for */
  tenant?: string;
  /** the limit on each attempt */
  timeout?: Duration;
  /** enqueue nothing while an unfinished job has this kind, tenant and arguments */
  unique_args?: boolean;
  /** enqueue nothing while an unfinished job has this key */
  unique_key?: string;
  /** the job is the run of a workflow */
  workflow?: boolean;
}

export interface EventOptions {
  /** the payload's media type, if it is not JSON */
  content_type?: string;
  /** the payload, byte for byte */
  data_base64?: string;
  /** an id, which deduplicates (default: generated) */
  id?: string;
  /** a label to find the event by */
  labels?: Record<string, string>;
  /** what the event is about; a webhook that orders by key keeps such events in order */
  ordering_key?: string;
}

export interface SignalOptions {
  /** start a run only if there is none, and not if one has ended */
  no_reuse?: boolean;
  /** the queue, which by default is the one named default */
  queue?: string;
  /** an id with which it is sent only once, however often this is repeated */
  request_id?: string;
  /** a run to start under that id, if there is none or it has ended */
  start?: NewJob;
}

export interface PolicyOptions {
  /** the wait after the first failure, which doubles (default 1s) */
  backoff?: Duration;
  /** how many attempts may fail (default 20) */
  max_attempts?: number;
  /** the longest wait (default 1h) */
  max_backoff?: Duration;
  /** the limit on each attempt */
  timeout?: Duration;
}
