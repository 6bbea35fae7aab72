// Package rules checks the house rules of docs/inside/contributing.md that no linter has.
package rules
