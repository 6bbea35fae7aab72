// Package install has the tests that get the library as a user does. Its dependencies
// come from the module cache.
package install
