// Package steps runs one attempt at a workflow's run. It is the inside of package workflow.
//
// [Execute] calls the workflow's function from the top. Each step that the function asks for is looked
// up by name. One that has an outcome returns that, and any other is advanced and recorded. A step that
// has to wait stops its branch with [ErrParked], and the attempt then ends by parking the run.
//
// Each undo is recorded before the step that follows it is called, so a run knows what it owes (undo.go). A run
// that is ending, after a failure, a cancel or its expiry, runs those undos (end.go). For the undos that are
// functions it calls the workflow's function again, but advances no step (replay.go). If that does not reach one
// of them, the run is blocked. A retry first runs the undos of the steps that it repeats (retry.go).
//
// All I/O, and the time, come through a [Journal]. Package workflow has the one on etcd, and package
// workflowtest one in memory.
package steps
