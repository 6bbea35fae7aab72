// Package deploy checks what is made for other tools with those tools: the files in deploy/, the OpenAPI document,
// and the Python example. It needs promtool and python3.
package deploy
