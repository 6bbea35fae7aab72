// Package compat holds this tree to its two promises, against each release: a program
// written for the release keeps working, and its stored data keeps opening.
//
// A release is an archive of its source in testdata, named for its commit, so that the
// tests need no git history. docs/contributing.md says how to add one.
package compat
