// Package httpjob is the job kind "tenure.http", which makes one HTTP call, with retries. On a schedule, it calls a
// URL every night. "tenure serve" works this kind, and a service opts into it with [Handle].
//
// A 2xx status is success. 408, 429, 5xx and network errors are retried, after the back-off or a longer Retry-After.
// Any other status fails the
// job for good, and no redirect is followed.
//
// A call can be made more than once. Each has the job's id as its Idempotency-Key.
//
// Whoever can enqueue a job chooses the URL. So addresses that are not public are refused, as they are for webhooks, and
// a [Credential] is sent only to its own origin.
package httpjob
