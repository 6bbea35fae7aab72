package httpjob

import (
	"bufio"
	"bytes"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/runner"
)

// Whatever a job's arguments are, they make one request and no more. Nothing is sent.
func FuzzRequest(f *testing.F) {
	f.Add([]byte(`{"url":"https://a.example/x?y=1","method":"put","headers":{"X-A":"b"},"body":{"n":1}}`))
	f.Add([]byte(`{"url":"http://a.example","headers":{"content-length":"0"},"body":"GET / HTTP/1.1\r\n\r\n"}`))
	f.Add([]byte(`{"url":"http://ann@a.example","method":"GET /"}`))
	f.Fuzz(func(t *testing.T, args []byte) {
		request, err := runner.DecodeRequest[Request](args)
		if err != nil {
			return
		}
		built, err := request.build(t.Context())
		var sent bytes.Buffer
		if err != nil || built.Write(&sent) != nil {
			return
		}
		received := bufio.NewReader(&sent)
		read, err := http.ReadRequest(received)
		require.NoError(t, err)
		require.NoError(t, read.Body.Close())
		require.Equal(t, built.Method, read.Method)
		require.Zero(t, received.Buffered()+sent.Len())
	})
}
