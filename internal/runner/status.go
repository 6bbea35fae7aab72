package runner

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/egress"
	"github.com/tenure/tenure/internal/jobs/handler"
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
	retryAfter := header.Get("Retry-After")
	if !isTemporary(code, retryAfter != "") {
		return scheduler.Permanent(err)
	}
	wait := egress.RetryAfter(retryAfter, time.Now(), time.Hour)
	if wait == 0 {
		return err
	}
	err = scheduler.RetryAfter(wait, err)
	handler.AsRetryError(err).AtLeast = true // a server that always asks for a second must not undo the backoff
	return err
}

func isTemporary(code int, hasRetryAfter bool) bool {
	switch code {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	case http.StatusConflict: // which answers an Idempotency-Key whose first request is still being worked on
		return true
	case http.StatusRequestEntityTooLarge:
		return hasRetryAfter
	}
	return code >= http.StatusInternalServerError
}
