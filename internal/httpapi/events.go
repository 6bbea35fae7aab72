package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/service"
	"github.com/tenure/tenure/internal/service/field"
)

const (
	eventStream     = "text/event-stream"
	lastEventHeader = "Last-Event-ID"
	// endID is that of the last event. A browser comes back with it, and is then told to stop.
	endID = "end"
	// writePatience is how long a reader may take over one write.
	writePatience = 30 * time.Second
)

// allowAnyPage lets a page of any origin read with a token of its own. That opens nothing to a page which lacks one.
func allowAnyPage(w http.ResponseWriter, r *http.Request, route api.Route) {
	if QueryToken(r, route) != "" {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	}
}

// serveEvents answers with server-sent events.
func (f front) serveEvents(w http.ResponseWriter, r *http.Request, e service.Endpoint) {
	out := &eventWriter{to: w}
	admitted, err := f.admit(r, e.Route)
	if err == nil {
		if r.Header.Get(lastEventHeader) == endID {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		admitted.Stream = out.send
		_, err = call(w, r, e, admitted)
	}
	if err == nil {
		return
	}

	// A browser gives up for good at any other status than 200, so a failure that will pass is an event too.
	failure := api.ErrorOf(err)
	if !out.hasBegun && failure.Code != api.Unavailable && failure.Code != api.Busy {
		failure.ServeHTTP(w, r)
		return
	}
	addEvent(out, "problem", "", failure)
	_ = out.flush() // the reader has gone
}

// resumeAfter reads the id of a chunk's event, which is its number, a dot and its writer.
func resumeAfter(lastID string, request reflect.Value) error {
	number, writer, _ := strings.Cut(lastID, ".")
	fields := field.In(request)
	if err := cmp.Or(field.Find(fields, "after").Set(number), field.Find(fields, "after_writer").Set(cmp.Or(writer, "0"))); err != nil {
		return &api.Error{Code: api.Invalid, Message: lastEventHeader + ": " + err.Error()}
	}
	return nil
}

// An eventWriter sends the events of one answer in one write.
type eventWriter struct {
	to       http.ResponseWriter
	unsent   bytes.Buffer
	hasBegun bool
}

func addEvent[T any](w *eventWriter, name, id string, data T) {
	text, _ := show.JSON(data, "") // its content has been checked, and is then on one line
	if id != "" {
		fmt.Fprintf(&w.unsent, "id: %s\n", id)
	}
	fmt.Fprintf(&w.unsent, "event: %s\ndata: %s\n\n", name, bytes.TrimSpace(text))
}

func (w *eventWriter) send(tail api.Tail) error {
	for _, c := range tail.Chunks {
		name := "chunk"
		if c.DropFrom != 0 {
			name = "restart"
		}
		addEvent(w, name, fmt.Sprintf("%d.%d", c.Number, c.Writer), c)
	}
	if tail.Progress != nil {
		addEvent(w, "progress", "", tail.Progress)
	}
	if tail.Outcome != "" {
		type end struct {
			Outcome string `json:"outcome"`
		}
		addEvent(w, "end", endID, end{Outcome: string(tail.Outcome)})
	}
	if w.unsent.Len() == 0 {
		w.unsent.WriteString(":\n\n")
	}
	return w.flush()
}

func (w *eventWriter) flush() error {
	if !w.hasBegun {
		w.hasBegun = true
		w.to.Header().Set("Content-Type", eventStream)
		w.to.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the events back
		w.unsent.WriteString("retry: 1000\n\n")
	}
	connection := http.NewResponseController(w.to)
	_ = connection.SetWriteDeadline(time.Now().Add(writePatience)) // not every ResponseWriter has deadlines
	_, err := w.unsent.WriteTo(w.to)
	return errors.Join(err, connection.Flush())
}
