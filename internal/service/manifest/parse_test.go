package manifest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/internal/testkit"
)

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
		queue + "concurrency: -1":            `f:2: queue "q": concurrency is -1`,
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
		schedule + "args: &a [*a]":           "f:5: the value has over 16 MiB, is nested over 1000 deep, or contains itself",
		schedule + "tz: */5":                 "quote a value that starts with *",
		bomb:                                 "too large",
		"{\n\"queues\": [\n{\"nme\": 1}]}":   `f:3: unknown key "nme"`,
		"{\n\"queues\": [\n}":                "not JSON at line 3",
	} {
		_, err := Parse("f", text)
		require.ErrorContains(t, err, want, text)
	}
	_, err := Parse("f", queue+"burst: x\n  rate: y\ntopics: 1")
	require.Len(t, strings.Split(err.Error(), "\n"), 3, "all are reported at once")
}

func TestManifestKeepsValuesAsTheyAreWritten(t *testing.T) {
	m := testkit.Must(Parse("f", `
schedules:
  - &base {name: 007, cron: "@daily", kind: no, args: {id: 12345678901234567890, on: True, day: 2027-01-02, v: 1.10, s: "no", z: ~, h: <&>}}
  - <<: *base
    name: 1.10
`))(t)
	require.Equal(t, []string{"007", "no", "1.10"}, []string{m.Schedules[0].Spec.Name, m.Schedules[0].Spec.Kind, m.Schedules[1].Spec.Name})
	require.Equal(t, `{"id":12345678901234567890,"on":true,"day":"2027-01-02","v":1.10,"s":"no","z":null,"h":"<&>"}`, string(m.Schedules[1].Spec.Args))
}

func FuzzManifest(f *testing.F) {
	for _, seed := range []string{string(testkit.Must(os.ReadFile("../../../examples/tenure.yaml"))(f)), `{"queues":[{"name":"q","rate":1e3}]}`, "a: &a {<<: *a}", "\xff\xfeq\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := textfile.Decode("f", data)
		if err != nil {
			return
		}
		m, err := Parse("f", text)
		for _, e := range m.Schedules {
			require.True(t, err != nil || e.Spec.Schedule().Validate() == nil)
		}
	})
}

func TestManifestThatExpandsTooFarIsRefused(t *testing.T) {
	text := "schedules:\n- {name: s, cron: '@daily', kind: k, args: &a [&b " + strings.Repeat("x", 5000) + strings.Repeat(", *b", 99) + "]}\n"
	for i := range 500 {
		text += fmt.Sprintf("- {name: s%d, cron: '@daily', kind: k, args: *a}\n", i)
	}
	m, err := Parse("file", text)
	require.Regexp(t, `^file:\d+: the file is too large once its aliases are expanded: the limit is 32 MiB$`, err.Error())
	require.Less(t, len(m.Schedules), 100)

	_, err = Parse("file", "["+strings.Repeat("1,", maxValues)+"1]")
	require.ErrorContains(t, err, "split it")
}

func FuzzImport(f *testing.F) {
	f.Add("CRON_TZ=Asia/Tokyo\n@daily cd /x && ./run %a")
	f.Add("kind: List\nitems: [{kind: CronJob, metadata: {name: 'no'}, spec: {schedule: '* * * * *', suspend: true}}]")
	f.Add("kind: List\nitems: &a [{kind: List, items: *a}]")
	f.Fuzz(func(t *testing.T, source string) {
		if text, _, err := importText("f", source, ""); err == nil {
			_, err = Parse("imported", text)
			require.NoError(t, err)
		}
	})
}

// A follow-up that is accepted is printed as text that means the same.
func FuzzKindOrJob(f *testing.F) {
	for _, seed := range []string{"alert", `"alert"`, `{"kind":"alert","args":{"n":1},"in":"1d","on_cancel":{"kind":"tidy"}}`, "null", "[", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var batch api.BatchSpec
		then := field.Find(field.Of(&batch), "then")
		if then.Set(text) != nil || batch.Then == nil || batch.Then.Job().Validate() != nil {
			return
		}
		printed := then.Get()
		require.NoError(t, then.Set(printed))
		require.Equal(t, printed, then.Get())
	})
}

func TestArgumentsCanBeNestedAsDeeplyAsTheLibraryTakes(t *testing.T) {
	file := func(depth int) string {
		return "schedules:\n- {name: s, cron: '@daily', kind: k, args: " + strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth) + "}"
	}
	m := testkit.Must(Parse("f", file(1000)))(t)
	var d Document
	d.Add("schedules", field.Of(&m.Schedules[0].Spec))
	exported := testkit.Must(d.Text())(t)
	require.Equal(t, m.Schedules[0].Spec.Args, testkit.Must(Parse("f", exported))(t).Schedules[0].Spec.Args)
	_, err := Parse("f", file(1001))
	require.ErrorContains(t, err, "nested over 1000 deep")
}
