// Package e2e holds the tests that span packages. failures_test.go has the five failures that
// Tenure exists to prevent, each under its name.
package e2e
