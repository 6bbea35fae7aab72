package main

import (
	"context"
	"log"
	"net/http"

	"github.com/tenure/tenure/scheduler"
)

// An Email is the arguments of a job. They are stored as JSON.
type Email struct{ To, Subject string }

var sendEmail = scheduler.NewKind[Email]("send-email")

func addEmail(_ context.Context, s *shop) error {
	s.mux.HandleFunc("POST /users/{name}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		welcome := sendEmail.Job(Email{To: name, Subject: "Welcome"})
		_, err := s.jobs.Enqueue(r.Context(), welcome.With(scheduler.Options{ID: "welcome-" + name}))
		reply(w, err)
	})
	return scheduler.Handle(s.jobs, sendEmail, func(_ context.Context, _ *scheduler.Attempt, email Email) error {
		log.Printf("sending %q to %q", email.Subject, email.To)
		return nil // an error would have the job retried
	})
}
