// Package payloads stores large payloads outside etcd, encrypts all of them, and erases tenants. It has what a
// [store.PayloadConfig] takes: a [Folder], and a master key made of [Keys]. Package s3 has a bucket.
//
// Nothing changes in how you enqueue, handle or read. Arguments, results, steps, signals and events can have 16 MiB. A large one is
// compressed, and stored as a blob before the commit that names it. A blob is collected once nothing has named it for
// [store.PayloadConfig.KeepBlobs], and one that is missing or altered fails with [store.ErrCorrupt].
//
// A job waits, and loses no attempt, for as long as no worker has the key or the blobs that it needs.
//
// # What is encrypted
//
// Arguments, results, steps, signals, the payloads of events, progress, errors, logs, and what receivers answer: each with AES-256-GCM,
// under its tenant's own key. An event's tenant is that of its topic.
//
// All else stays readable, since leaders work without the key: ids, kinds, types, labels, concurrency, unique and ordering keys, times,
// sizes, and the names of queues, topics, tenants, schedules, batches, steps and signals. Keep personal data out of those.
package payloads
