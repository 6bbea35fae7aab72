// Package history is what every process knows of the archive: its keys in etcd, the questions that it answers, and the way to it.
//
// The archive is a copy. Whatever etcd has of a job counts, unless retention has trimmed it; then a [Deletion] hides it; and only then
// does the archive's row count. Things leave etcd only once they are archived, and a row stays when its job returns. So whoever reads
// etcd first, and the archive second, misses nothing.
//
// Package archiver fills the archive, and package tables has its SQL.
package history
