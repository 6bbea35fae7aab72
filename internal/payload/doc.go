// Package payload is how users' content is stored: arguments, results, steps, signals, events, progress, errors and logs.
//
// Small content is stored as it is, unless the process has a master key. In place of any other stands a token (token.go), which has the
// content encrypted, or names the blob that holds it. Whoever only moves content, as a leader does, copies tokens and needs no key.
//
// A [Sealer] makes tokens, and an [Opener] reads them. What a process cannot do for want of a key or a store is a [Lack].
//
// A blob is written before the commit that names it, and that commit has a guard on the collector's passes (collect.go). So a
// writer that is slow, by whatever clock, cannot name a blob that has been collected. The clock only says how long a blob
// outlives its last name, for the sake of backups.
package payload
