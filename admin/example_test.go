package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func Example() {
	ctx, mux := context.Background(), http.NewServeMux()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer etcd.Close()
	st, err := store.Open(ctx, etcd.Client(), store.Config{})
	if err != nil {
		log.Panic(err)
	}
	defer st.Close()

	dashboard, err := admin.New(st, admin.Config{
		Writes: true,
		Hosts:  []string{"ops.example.com"},
		Authorize: func(r *http.Request, action admin.Action) error {
			if action.Write && r.Header.Get("X-Role") != "operator" { // as set by your login
				return errors.New("only operators may change things")
			}
			return nil
		},
	})
	if err != nil {
		log.Panic(err)
	}
	mux.Handle("/ops/", http.StripPrefix("/ops", dashboard))
	// A service would now call dashboard.Run beside its server.

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodPost, "https://ops.example.com/ops/api/queues/pause", strings.NewReader(`{"name":"mail"}`)))
	fmt.Print(answer.Code, " ", answer.Body)
	// Output: 403 {"error":"only operators may change things","code":"forbidden"}
}
