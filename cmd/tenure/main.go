// Tenure runs a node with a dashboard, and inspects and changes jobs, schedules and
// webhooks. Run "tenure help", or see docs/guides/command.md.
package main

import (
	"os"

	"github.com/tenure/tenure/internal/cli"
)

func main() { os.Exit(cli.Execute()) }
