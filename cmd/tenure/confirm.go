package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tenure/tenure/internal/wire"
)

// confirmed asks at a terminal whether to go ahead, if err refuses to lose work. It returns nil for a yes, and otherwise err.
func confirmed(err error, name string) error {
	if !errors.Is(err, wire.ErrHasWork) || terminal() == nil || !term.IsTerminal(int(os.Stdin.Fd())) {
		return err
	}
	loss, _, _ := strings.Cut(err.Error(), "; to go ahead")
	fmt.Fprintf(os.Stderr, "%s.\nType its name to go ahead: ", wire.Printable(loss))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // without an answer, it is a no
	if strings.TrimSpace(answer) != name {
		return errors.New("nothing was deleted")
	}
	return nil
}

// seenFlags lets an act on a record name what its caller has seen of that.
type seenFlags struct {
	incarnation int64
	state       string
}

func (s *seenFlags) declare(hasState bool, commands ...*cobra.Command) {
	for _, cmd := range commands {
		cmd.Flags().Int64Var(&s.incarnation, "if-incarnation", 0, "act only if it still has this incarnation, as --json shows it")
		if hasState {
			cmd.Flags().StringVar(&s.state, "if-state", "", "act only if it is still in this `STATE`")
		}
	}
}

// on declares the flags for those commands of a group that have one of the names.
func (s *seenFlags) on(group *cobra.Command, hasState bool, names ...string) *cobra.Command {
	for _, cmd := range group.Commands() {
		if slices.Contains(names, cmd.Name()) {
			s.declare(hasState, cmd)
		}
	}
	return group
}
