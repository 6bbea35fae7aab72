// Package kv is the library's access to etcd: guarded writes, reads and feeds on plain keys.
// Users see only its typed face, package store.
//
// [Open] returns a [DB], which is four parts. A caller takes the ones that it needs.
//
//   - The [Committer] applies a [Write], which is guards and operations. It is in the files
//     named commit*.go. Concurrent commits share a request, and a lane makes each request
//     apply at most once, even if its reply is lost.
//   - The [Reader] gets and lists keys, linearizably: read*.go.
//   - [Feeds] follow a span of keys through a watch: feed*.go.
//   - The [process.Process] has the node's name, logger, telemetry and leases.
//
// [Write], [Guard], [Op], [Entry] and [Span] are plain values, which need no DB to build.
//
// The package trusts no clock, except for timeouts.
package kv
