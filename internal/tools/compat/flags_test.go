//go:build unix

package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
)

var (
	subcommandLine   = regexp.MustCompile(`(?m)^  ([a-z-]+)  *\S`)
	flagLine         = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z-]+)( \S+)?.*$`)
	optionalArgument = regexp.MustCompile(`\[([A-Z]+)\]`)
	flagDefault      = regexp.MustCompile(`\(default [^)]*\)|\[\$\w+\]`)
)

// surface lists what a script can rely on in a command and those below it: its arguments,
// and each flag with its shorthand, its default, its variable and whether it takes a value.
func surface(t *testing.T, binary string, path ...string) (facts []string) {
	help := Must(execute("", binary, append(path, "--help")...))(t)
	name := strings.Join(path, " ")
	_, usage, _ := strings.Cut(help, "Usage:\n")
	usage, _, _ = strings.Cut(usage, "\n")
	// An argument that has become optional can still be given.
	facts = append(facts, usage, optionalArgument.ReplaceAllString(usage, "$1"))
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, flag := range flagLine.FindAllStringSubmatch(flags, -1) {
		long := name + " " + flag[2]
		if flag[3] != "" {
			long += " VALUE"
		}
		facts = append(facts, long)
		if flag[1] != "" {
			facts = append(facts, long+" "+flag[1])
		}
		for _, note := range flagDefault.FindAllString(flag[0], -1) {
			facts = append(facts, long+" "+note)
		}
	}
	_, commands, _ := strings.Cut(help, "Available Commands:\n")
	commands, _, _ = strings.Cut(commands, "\n\n")
	for _, command := range subcommandLine.FindAllStringSubmatch(commands, -1) {
		facts = append(facts, surface(t, binary, append(slices.Clip(path), command[1])...)...)
	}
	return facts
}

func TestCommandsKeepTheirFlags(t *testing.T) {
	eachRelease(t, func(t *testing.T, release tree) {
		was := surface(t, release.binary)
		require.Contains(t, was, "apply --file VALUE -f", "the help was not understood")
		require.Empty(t, missing(was, surface(t, current.binary)))
	})
}

func missing(was, is []string) []string {
	return slices.DeleteFunc(slices.Clone(was), func(fact string) bool { return slices.Contains(is, fact) })
}
