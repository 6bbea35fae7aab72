// Package rules checks the house rules of docs/contributing.md that no linter has.
package rules
