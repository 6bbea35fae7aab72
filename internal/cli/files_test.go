package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/service/manifest"
	"github.com/tenure/tenure/internal/testkit"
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
	} {
		paths[name] = filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(paths[name], []byte(text), 0o600))
	}
	return paths
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := testkit.Must(manifest.Parse("file", example(t)))(t)
	for name, path := range saved(t, example(t)) {
		require.Equal(t, want, testkit.Must(manifest.Parse("file", testkit.Must(textfile.Read(path, manifest.MaxBytes))(t)))(t), name)
	}
	for name, path := range saved(t, "{\"a\":  \"ü😀\"}\n\n[2]\n") {
		s, text := submission{one: item{id: "id"}, maxDepth: 9}, testkit.Must(textfile.Read(path, 1<<20))(t)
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
		require.Len(t, testkit.Must(textfile.ReadSecret(path))(t), 64)
	}
	_, err := textfile.Decode("file", []byte("a\nUms\xe4tze\n"))
	require.EqualError(t, err, "file:2: this is not UTF-8 or UTF-16 text: save the file as UTF-8")
	_, err = textfile.Read(saved(t, "12345")["clean"], 4)
	require.ErrorContains(t, err, "too large")
}

func TestPrintableText(t *testing.T) {
	require.Equal(t, `a\x1b[2J\u009b\u202e\n\t\xff "é\"`, show.Printable("a\x1b[2J\u009b\u202e\n\t\xff \"é\\\""))
	var out strings.Builder
	require.NoError(t, printJSON(printer{out: &out}, "\u009b\x7f\U000e0001é<"))
	require.Equal(t, `"\u009b\u007f\udb40\udc01é<"`+"\n", out.String())
}
