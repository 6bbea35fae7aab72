// Package sdk tests the SDKs for Python and TypeScript: one suite runs against both, and a real "tenure serve". It also generates
// their types from the OpenAPI document.
package sdk
