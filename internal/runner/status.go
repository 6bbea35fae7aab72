package runner

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/scheduler"
)

// ErrorOf returns what an HTTP status means for a job: nothing for a success, and otherwise an error that says
// whether and when to try again. body is the start of the reply.
func ErrorOf(code int, header http.Header, body []byte) error {
	if code >= 200 && code < 300 {
		return nil
	}
	err := errors.New(strings.TrimSpace(fmt.Sprintf("status %d %s", code, http.StatusText(code))))
	if code >= 300 && code < 400 {
		err = fmt.Errorf("%w, and redirects are not followed", err)
	}
	if text := strings.TrimSpace(string(body[:min(len(body), maxErrorText)])); text != "" {
		err = fmt.Errorf("%w: %s", err, strings.ToValidUTF8(text, "\uFFFD"))
	}
	if code != http.StatusRequestTimeout && code != http.StatusTooManyRequests && code < 500 {
		return scheduler.Permanent(err)
	}
	if wait := egress.RetryAfter(header.Get("Retry-After"), time.Now(), time.Hour); wait > 0 {
		return scheduler.RetryAfter(wait, err)
	}
	return err
}
