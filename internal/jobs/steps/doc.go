// Package steps runs one attempt at a workflow's run. It is the inside of package workflow.
//
// [Execute] calls the workflow's function from the top. Each step that the function asks for is looked
// up by name. One that has an outcome returns that, and any other is advanced and recorded. A step that
// has to wait stops its branch with [ErrParked], and the attempt then ends by parking the run.
//
// A run that is ending, after a failure, a cancel or its expiry, calls the function too, but advances no
// step. That only finds its undo steps, which it then runs.
//
// All I/O, and the time, come through a [Journal]. Package workflow has the one on etcd, and package
// workflowtest one in memory.
package steps
