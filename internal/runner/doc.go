// Package runner makes handlers that pass a job on to code in another language: a command, or a service at a URL.
//
// What runs is fixed when the handler is made. A job only supplies data.
package runner
