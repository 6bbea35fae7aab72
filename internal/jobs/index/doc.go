// Package index counts and lists jobs for people: the command, the dashboard and health checks.
// It only reads, and nothing that runs jobs depends on it.
//
// A [Summary] counts one queue. [Scan] makes summaries by reading every record. An [Index] keeps
// a little of each record in memory instead, on one watch.
//
// The caller's clock tells jobs that are ready from those that are scheduled.
package index
