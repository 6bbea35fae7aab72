package httpjob_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/tenure/tenure/httpjob"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
	"github.com/tenure/tenure/store/embedded"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleHandle() {
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	etcd, err := embedded.Start(ctx, embedded.Config{})
	check(err)
	defer etcd.Close()
	st, err := store.Open(ctx, etcd.Client(), store.Config{})
	check(err)
	defer st.Close()
	jobs, err := scheduler.New(st, scheduler.Config{})
	check(err)
	billing := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Method, r.URL.Path, r.Header.Get("Idempotency-Key"), r.Header.Get("Authorization"))
		stop()
	}))
	defer billing.Close()

	check(httpjob.Handle(jobs, httpjob.Config{
		AllowNets: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		Credentials: []httpjob.Credential{
			{Name: "billing", Origin: billing.URL, Headers: httpjob.Headers{"Authorization": "Bearer t0ken"}},
		},
	}))
	job := httpjob.Kind.Job(httpjob.Request{URL: billing.URL + "/close-the-month", Credential: "billing"})
	_, err = jobs.Enqueue(ctx, job.With(scheduler.Options{ID: "2027-01"}))
	check(err)
	check(jobs.Run(ctx))
	// Output: POST /close-the-month 2027-01 Bearer t0ken
}
