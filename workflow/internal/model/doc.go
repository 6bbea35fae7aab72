// Package model has only a test. It generates workflows and what people do to them, runs those on a real etcd, and
// judges them by a ledger that stands for a payment provider. docs/inside/evidence.md has the method.
//
//	go test ./workflow/internal/model -episodes 5000 -seed 1000 -timeout 60m
package model
