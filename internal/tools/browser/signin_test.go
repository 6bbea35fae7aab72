package browser

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/scheduler"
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

func TestARoleIsOfferedOnlyWhatItMayDo(t *testing.T) {
	st := Start(t).Store("ui")
	Must(Must(scheduler.New(st, scheduler.Config{}))(t).Enqueue(Context(t), scheduler.Job{Kind: "k", Options: scheduler.Options{ID: "j"}}))(t)
	b := open(t, st, admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "ann", Secret: "open-sesame"}}})
	signIn := func(key, name string) {
		b.enter("input[name=key]", key+"\r")
		b.sees("Sign out " + name)
	}
	signIn("open-sesame", "ann")
	keys := map[string]string{}
	for _, role := range []string{"operator", "viewer", "producer"} {
		b.visit("keys")
		b.click("New key", "")
		b.fill("name", role)
		b.eval("document.querySelector('[name=role]').value = %s", role)
		b.click("Create", "")
		b.sees("It is shown only once")
		keys[role] = b.eval("document.querySelector('dialog input').value")
		b.click("Close", "")
		b.idle()
	}
	for role, want := range map[string]string{"operator": "Cancel job", "viewer": "", "producer": ""} {
		b.click("Sign out", "")
		signIn(keys[role], role)
		b.visit("job?id=j", "Queue default")
		require.Equal(t, want, b.eval("[...document.querySelectorAll('main button')].map(b => b.innerText)"), role)
		require.NotContains(t, b.text("nav"), "Keys")
		require.Equal(t, role == "operator", strings.Contains(b.text("nav"), "Audit"))
		b.visit("jobs", "j k ready")
		require.Equal(t, role == "producer", strings.Contains(b.text("main"), "Enqueue a job"))
	}
	b.click("Sign out", "")
	signIn("open-sesame", "ann")
	b.visit("keys")
	b.click("Revoke", "viewer")
	b.click("Revoke", "stops working")
	b.lacks("viewer")
	b.visit("audit?operation=keys/revoke", "ann admin", "keys/revoke viewer succeeded")
}
