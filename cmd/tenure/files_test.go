package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func example(t testing.TB) string {
	return string(testkit.Must(os.ReadFile("../../examples/tenure.yaml"))(t))
}

// saved is a text as different programs save it.
func saved(t *testing.T, clean string) map[string]string {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	wide := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		return testkit.Must(unicode.UTF16(order, mark).NewEncoder().String(crlf))(t)
	}
	paths := map[string]string{}
	for name, text := range map[string]string{
		"clean": clean, "bom": "\ufeff" + clean, "crlf": crlf, "cr": strings.ReplaceAll(clean, "\n", "\r"),
		"no final newline": strings.TrimSuffix(clean, "\n"), "blank lines": clean + "\n  \n",
		"utf-16le": wide(unicode.LittleEndian, unicode.UseBOM), "utf-16be": wide(unicode.BigEndian, unicode.UseBOM),
		"utf-16le without a mark": wide(unicode.LittleEndian, unicode.IgnoreBOM), "utf-16be without a mark": wide(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		paths[name] = filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(paths[name], []byte(text), 0o600))
	}
	return paths
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := testkit.Must(parseManifest("file", example(t)))(t)
	for name, path := range saved(t, example(t)) {
		require.Equal(t, want, testkit.Must(parseManifest("file", testkit.Must(readText(path, 1<<20))(t)))(t), name)
	}
	for name, path := range saved(t, "{\"a\":  \"ü😀\"}\n\n[2]\n") {
		s, text := submission{one: item{id: "id"}, maxDepth: 9}, testkit.Must(readText(path, 1<<20))(t)
		require.Equal(t, 2, testkit.Must(s.checkLines(text))(t), name)
		var items []item
		var numbers []int
		for some, lines := range s.chunks(text) {
			items, numbers = append(items, some...), append(numbers, lines...)
		}
		require.Equal(t, []item{{"id-1", []byte(`{"a":  "ü😀"}`)}, {"id-2", []byte("[2]")}}, items, name)
		require.Equal(t, []int{1, 3}, numbers)
	}
	for name, path := range saved(t, "{\n\"a\": \"ü\"}\n") {
		require.JSONEq(t, `{"a":"ü"}`, testkit.Must(jsonOrFile("@"+path))(t), name)
	}
	for name, path := range saved(t, strings.Repeat("41", 32)+"\n") {
		require.Equal(t, [][]byte{[]byte(strings.Repeat("A", 32))}, testkit.Must(readKeys(path))(t), name)
		require.Len(t, testkit.Must(readSecret(path))(t), 64)
	}
	_, err := decodeText("file", []byte("a\nUms\xe4tze\n"))
	require.EqualError(t, err, "file:2: this is not UTF-8 or UTF-16 text: save the file as UTF-8")
	_, err = readText(saved(t, "12345")["clean"], 4)
	require.ErrorContains(t, err, "too large")
}

func TestManifestErrorsNameTheLineAndTheCause(t *testing.T) {
	const queue, schedule = "queues:\n- name: q\n  ", "schedules:\n- name: s\n  kind: k\n  cron: '@daily'\n  "
	bomb := schedule + "args:\n   l0: &l0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("   l%d: &l%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*l%d,", i-1), 8))
	}
	for text, want := range map[string]string{
		"":                                   "f is empty",
		"queue: []":                          `f:1: unknown key "queue": the keys here are queues,`,
		"- a":                                "f:1: the file must be a mapping",
		"queues:\n  name: q":                 "f:1: queues must be a list",
		queue + "concurency: 1":              `f:3: unknown key "concurency"`,
		queue + "concurrency: 010":           `f:3: concurrency: "010" is not a whole number`,
		queue + "concurrency: 1,000":         `f:3: concurrency: "1,000" is not a whole number`,
		queue + "concurrency:":               "f:3: concurrency: it has no value",
		queue + "concurrency: -1":            `f:2: queue "q": Concurrency is -1`,
		queue + "burst: 1.000":               `f:3: burst: "1.000" is not a whole number`,
		"queues:\n- name:\u00a0q\n  rate: 1": "line 2 has a no-break space",
		queue + "rate: 1,5":                  `f:3: rate: "1,5" is not a number`,
		queue + "dedup: 30":                  `f:3: dedup: "30" is not a duration with a unit`,
		queue + "name: r":                    `f:3: key "name" is also on line 2`,
		queue + "\n---\n" + queue:            `f:6: queue "q": it is also on line 2`,
		schedule + "start: 2027-01-02":       `f:5: start: "2027-01-02" is not a time with a zone`,
		schedule + "tz: Mars/Olympus":        `f:2: schedule "s" in queue "default": `,
		schedule + "args: {country: NO}":     "f:5: NO is ambiguous",
		schedule + "args: {zip: 01234}":      "f:5: 01234 is ambiguous",
		schedule + "args: {at: 12:30}":       "f:5: 12:30 is ambiguous",
		schedule + "args: &a [*a]":           "f:5: the value is too large, too deep, or contains itself",
		schedule + "tz: */5":                 "quote a value that starts with *",
		bomb:                                 "too large",
		"{\n\"queues\": [\n{\"nme\": 1}]}":   `f:3: unknown key "nme"`,
		"{\n\"queues\": [\n}":                "not JSON at line 3",
	} {
		_, err := parseManifest("f", text)
		require.ErrorContains(t, err, want, text)
	}
	_, err := parseManifest("f", queue+"burst: x\n  rate: y\ntopics: 1")
	require.Len(t, strings.Split(err.Error(), "\n"), 3, "all are reported at once")
}

func TestManifestKeepsValuesAsTheyAreWritten(t *testing.T) {
	m := testkit.Must(parseManifest("f", `
schedules:
  - &base {name: 007, cron: "@daily", kind: no, args: {id: 12345678901234567890, on: True, day: 2027-01-02, v: 1.10, s: "no", z: ~, h: <&>}}
  - <<: *base
    name: 1.10
`))(t)
	require.Equal(t, []string{"007", "no", "1.10"}, []string{m.schedules[0].spec.Name, m.schedules[0].spec.Kind, m.schedules[1].spec.Name})
	require.Equal(t, `{"id":12345678901234567890,"on":true,"day":"2027-01-02","v":1.10,"s":"no","z":null,"h":"<&>"}`, string(m.schedules[1].spec.Args))
}

func FuzzManifest(f *testing.F) {
	for _, seed := range []string{example(f), `{"queues":[{"name":"q","rate":1e3}]}`, "a: &a {<<: *a}", "\xff\xfeq\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := decodeText("f", data)
		if err != nil {
			return
		}
		m, err := parseManifest("f", text)
		for _, e := range m.schedules {
			require.True(t, err != nil || e.spec.Schedule().Validate() == nil)
		}
	})
}

func TestPrintableText(t *testing.T) {
	require.Equal(t, `a\x1b[2J\u009b\u202e\n\t\xff "é\"`, wire.Printable("a\x1b[2J\u009b\u202e\n\t\xff \"é\\\""))
	var out strings.Builder
	require.NoError(t, printJSON(printer{out: &out}, "\u009b\x7f\U000e0001é<"))
	require.Equal(t, `"\u009b\u007f\udb40\udc01é<"`+"\n", out.String())
}

func TestDoctorOnEtcd(t *testing.T) {
	etcd, ctx := testkit.StartWith(t, embedded.Config{QuotaBytes: 4 << 20}), testkit.Context(t)
	a := &app{endpoints: []string{etcd.Endpoint()}, plaintext: true, stop: func() {}}
	require.NoError(t, a.connect(ctx))
	defer a.close()
	for range 1000 {
		etcd.Put("/x", "")
	}
	require.Contains(t, testkit.Must(a.examineHistory(ctx))(t)[0].Remedy, "--auto-compaction-retention")
	etcd.Compact()
	require.Equal(t, finding(health.Fine, "etcd history", "compacted; 1 revisions are kept", ""), testkit.Must(a.examineHistory(ctx))(t)[0])

	var err error
	for i := 0; err == nil; i++ {
		_, err = a.store.Commit(ctx, store.NewCollection[[]byte](a.store, "ballast").Create(fmt.Sprint(i), make([]byte, 200<<10)))
	}
	require.Equal(t, health.RecoverSpace, a.examineAlarms(ctx, health.Examiner{})[0].Remedy)
	require.Equal(t, health.Problem, a.examineMembers(ctx)[1].Level)

	for version, want := range map[string]health.Level{"3.4.23": "warning", "3.5.21": "warning", "3.5.33": "ok", "3.7.0": "warning", "3.8.0": "ok"} {
		require.Equal(t, want, judgeVersion("", version).Level, version)
	}
	silent := judgeSpace("", &clientv3.StatusResponse{Version: "3.5.36", DbSize: 9 << 20, DbSizeInUse: 8 << 20})
	require.Equal(t, "its file has 9 MiB, and 8 MiB of it is in use; it does not report its quota", silent.Finding)
}
