package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
)

// unlessRefused calls try again, with force, if that would lose work and the user at a terminal says to go ahead.
func unlessRefused(name string, force *bool, try func() error) error {
	err := try()
	if api.CodeOf(err) != api.HasWork || terminal() == nil || !term.IsTerminal(int(os.Stdin.Fd())) {
		return err
	}
	loss, _, _ := strings.Cut(err.Error(), "; to go ahead")
	fmt.Fprintf(os.Stderr, "%s.\nType its name to go ahead: ", show.Printable(loss))
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // without an answer, it is a no
	if strings.TrimSpace(answer) != name {
		return errors.New("nothing was deleted")
	}
	*force = true
	return try()
}
