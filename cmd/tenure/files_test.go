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

	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/health"
	"github.com/tenure/tenure/internal/manifest"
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
	} {
		paths[name] = filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(paths[name], []byte(text), 0o600))
	}
	return paths
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	same := filepath.Join(t.TempDir(), "file") // a manifest holds its path
	require.NoError(t, os.WriteFile(same, []byte(example(t)), 0o600))
	want := testkit.Must(manifest.Read(same))(t)
	for name, path := range saved(t, example(t)) {
		require.NoError(t, os.Rename(path, same))
		require.Equal(t, want, testkit.Must(manifest.Read(same))(t), name)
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
