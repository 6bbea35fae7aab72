package browser

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
)

func TestSigningInAndOut(t *testing.T) {
	b := open(t, Start(t).Store("ui"), admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "ann", Secret: "open-sesame"}}})
	b.sees("API key")
	b.accessible("sign-in")
	b.enter("input[name=key]", "wrong")
	b.click("Sign in", "")
	b.sees("this key is unknown")
	b.enter("input[name=key]", "open-sesame")
	b.click("Sign in", "")
	b.sees("tenure jobs enqueue", "Sign out ann")
	require.Empty(t, b.eval("document.cookie"))
	b.click("Sign out ann", "")
	b.sees("API key")
}
