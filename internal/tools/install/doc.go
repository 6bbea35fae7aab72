// Package install has the tests that get the library as a user does. They use no
// network: its dependencies come from the module cache.
package install
