package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/admin"
	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

var screenshots = flag.String("screenshots", "", "a `folder` for a picture of each page")

// A tab shows a dashboard that is mounted under a path.
type tab struct {
	t   *testing.T
	ctx context.Context
	url string

	// clock is the time that the page sees on the last click. The test sets it, so
	// that the machine's speed does not decide what is a double click.
	clock time.Time

	mu     sync.Mutex
	writes []string // the routes that the page has posted to
	strays []string // requests for anything else
	// answer, if it is set, takes the place of the dashboard, which it can call.
	answer func(w http.ResponseWriter, r *http.Request, dashboard http.Handler)
}

func open(t *testing.T, st *store.Store, cfg admin.Config) *tab {
	b, dashboard, mux := &tab{t: t, clock: time.Now().Add(time.Hour)}, Must(admin.New(st, cfg))(t), http.NewServeMux()
	Run(t, dashboard.Run)
	mux.HandleFunc("/ops/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			b.mu.Lock()
			b.writes = append(b.writes, strings.TrimPrefix(r.URL.Path, "/ops/api/"))
			b.mu.Unlock()
		}
		b.mu.Lock()
		answer := b.answer
		b.mu.Unlock()
		if answer != nil {
			answer(w, r, http.StripPrefix("/ops", dashboard))
			return
		}
		http.StripPrefix("/ops", dashboard).ServeHTTP(w, r)
	})
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.strays = append(b.strays, r.URL.Path)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return b.start(server.URL + "/ops/")
}

func (b *tab) intercept(answer func(w http.ResponseWriter, r *http.Request, dashboard http.Handler)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answer = answer
}

// start opens a browser at an address.
func (b *tab) start(url string) *tab {
	t := b.t
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(Must(exec.LookPath("chromium"))(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b.ctx, b.url = ctx, url
	t.Cleanup(func() {
		defer cancel()
		defer stopBrowser()
		defer closeTab()
		if t.Failed() {
			t.Log(b.text("body"))
		}
		require.Empty(t, b.eval("window.thrown ?? ''"))
		b.mu.Lock()
		defer b.mu.Unlock()
		require.Empty(t, b.strays)
	})
	b.do(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(b.url))
	b.eval("addEventListener('error', e => window.thrown = e.message), addEventListener('unhandledrejection', e => window.thrown = e.reason)")
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b *tab) eval(format string, args ...any) string {
	b.t.Helper()
	for i, arg := range args {
		args[i] = string(Must(json.Marshal(arg))(b.t))
	}
	return Must(chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve(("+fmt.Sprintf(format, args...)+")).then(String)", chromedp.EvalAwaitPromise)))(b.t)
}

func (b *tab) text(selector string) string {
	return strings.Join(strings.Fields(b.eval("document.querySelector(%s)?.innerText", selector)), " ")
}

// sees waits until the page has all the texts.
func (b *tab) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		Until(b.t, "the page says "+text, func() bool { return strings.Contains(b.text("body"), text) })
	}
}

func (b *tab) settled() {
	b.t.Helper()
	Until(b.t, "the page is drawn", func() bool {
		return b.eval("document.querySelector('main').dataset.address === location.hash") == "true"
	})
}

func (b *tab) visit(address string, texts ...string) {
	b.t.Helper()
	b.eval("location.hash = %s", address)
	b.settled()
	b.sees(texts...)
}

type spot struct{ x, y float64 }

// control is a script that scrolls to the first control that starts with a label and is in the row or the
// dialog that has some text. It gives the control and its middle, unless something covers that.
const control = `[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button, summary, input[type=checkbox]')]
	.filter(e => !e.ariaBusy && (e.innerText || e.ariaLabel || '').startsWith(%s) && (e.closest('tr, dialog')?.innerText ?? '').includes(%s))
	.slice(0, 1)
	.map(e => (e.scrollIntoView({block: 'center'}), [e, e.getClientRects()[0]]))
	.map(([e, box]) => ({e, x: box.x + box.width / 2, y: box.y + box.height / 2}))
	.filter(({e, x, y}) => e.contains(document.elementFromPoint(x, y)))`

func (b *tab) find(label, within string) (at spot) {
	b.t.Helper()
	Until(b.t, "there is a "+label, func() bool {
		n, _ := fmt.Sscanf(b.eval(control+".map(({x, y}) => [x, y])", label, within), "%f,%f", &at.x, &at.y)
		return n == 2
	})
	return at
}

// press clicks with the mouse, some time after the last click.
func (b *tab) press(at spot, after time.Duration) {
	b.t.Helper()
	b.clock = b.clock.Add(after)
	b.do(chromedp.MouseClickXY(at.x, at.y, func(p *input.DispatchMouseEventParams) {
		p.Timestamp = input.TimeSinceEpoch(b.clock.UnixMilli()) / 1000
	}))
}

// click finds a control and clicks it in one step, so that no refresh can move it in between.
func (b *tab) click(label, within string) {
	b.t.Helper()
	b.clock = b.clock.Add(time.Second)
	Until(b.t, "there is a "+label, func() bool {
		return b.eval(control+`.map(({e, x, y}) => {
			const click = new MouseEvent('click', {bubbles: true, cancelable: true, detail: 1, clientX: x, clientY: y});
			e.focus();
			e.dispatchEvent(Object.defineProperty(click, 'timeStamp', {value: Date.parse(%s) - performance.timeOrigin}));
		}).length`, label, within, b.clock) == "1"
	})
}

// idle waits until no action is under way.
func (b *tab) idle() {
	b.t.Helper()
	Until(b.t, "no action is under way", func() bool { return b.eval("document.querySelector('[aria-busy]')") == "null" })
}

// posted returns the routes that the page has posted to since the last call.
func (b *tab) posted() []string {
	b.t.Helper()
	b.idle()
	b.mu.Lock()
	defer b.mu.Unlock()
	writes := b.writes
	b.writes = nil
	return writes
}

// enter types over what a field holds.
func (b *tab) enter(selector, text string) {
	b.t.Helper()
	Until(b.t, "there is a "+selector, func() bool {
		return b.eval("[document.querySelector(%s)].map(e => e && (e.focus(), e.select(), e === document.activeElement))", selector) == "true"
	})
	b.do(chromedp.KeyEvent(text))
}

// fill types into the open form. It takes names and values in turn.
func (b *tab) fill(fields ...string) {
	b.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		b.enter("dialog [name="+fields[i]+"]", fields[i+1])
	}
}

func (b *tab) focused() string {
	return b.eval("document.activeElement.ariaLabel ?? document.activeElement.innerText")
}

// tabTo presses Tab until the control with that label has the focus.
func (b *tab) tabTo(label string) {
	b.t.Helper()
	for presses := 0; b.focused() != label; presses++ {
		require.Less(b.t, presses, 100, "the keyboard does not reach %s", label)
		b.do(chromedp.KeyEvent("\t"))
	}
}

func (b *tab) lacks(text string) {
	b.t.Helper()
	Until(b.t, "the page no longer says "+text, func() bool { return !strings.Contains(b.text("main"), text) })
}

// accessible runs all of axe-core's checks, and checks that the page is no wider than the window.
func (b *tab) accessible(name string) {
	b.t.Helper()
	if b.eval("typeof axe") == "undefined" {
		b.do(chromedp.Evaluate[chromedp.Void](string(Must(os.ReadFile("testdata/axe.min.js"))(b.t))))
	}
	assert.Empty(b.t, b.eval(`axe.run({preload: false, resultTypes: ['violations']})
		.then(r => r.violations.map(v => v.id + ': ' + v.nodes[0].html.slice(0, 200) + v.nodes[0].failureSummary).join('\n'))`), name)
	assert.Equal(b.t, "true", b.eval("document.documentElement.scrollWidth <= innerWidth"), "%s fits the window", name)
}

func (b *tab) shoot(name string) {
	if *screenshots != "" {
		require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t), 0o600))
	}
}
