package main

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/tenure/tenure"
	"github.com/tenure/tenure/admin"
	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/workflow"
)

//go:embed index.html
var files embed.FS

// A site is the application's own server. A real one would first check whose conversation a request is about.
type site struct {
	jobs *scheduler.Scheduler
	api  *client.Client
}

func servePage(ctx context.Context, cfg tenure.Config, listen string) error {
	key := rand.Text() // which the browser never gets
	cfg.Admin = admin.Config{Writes: true, Keys: true, Tokens: []admin.Token{{Name: "site", Secret: key}}}
	node, err := tenure.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer node.Close()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
	if err != nil {
		return err
	}
	address := "http://" + listener.Addr().String()
	s := site{jobs: node.Jobs}
	s.api, err = client.New(client.Config{Server: address + "/tenure", Key: key})
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.FileServerFS(files))
	mux.Handle("POST /say", handle(s.say))
	mux.Handle("POST /approve", handle(s.approve))
	mux.Handle("POST /follow", handle(s.follow))
	mux.Handle("/tenure/", http.StripPrefix("/tenure", node.Dashboard()))
	web := &http.Server{Handler: http.NewCrossOriginProtection().Handler(mux), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = web.Close() })
	fmt.Println("the page is at", address)
	return tenure.Run(ctx, node.Run, func(context.Context) error {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
}

// A request is what the page posts.
type request struct {
	Conversation string `json:"conversation"`
	ID           string `json:"id"`
	Text         string `json:"text"`
	IsApproved   bool   `json:"approved"`
}

func handle(do func(context.Context, request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var req request
		var reply string
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10)).Decode(&req)
		if err == nil {
			reply, err = do(r.Context(), req)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(w, reply)
	}
}

// say starts the conversation if need be. The page reads the reply from the stream, so this does not wait for it.
func (s site) say(ctx context.Context, r request) (string, error) {
	options := workflow.SendOptions{RequestID: r.ID, Start: new(conversation.Job(0))}
	return say.Send(ctx, s.jobs.Queue("").Job(r.Conversation), r.Text, options)
}

func (s site) approve(ctx context.Context, r request) (string, error) {
	return "", approval.Send(ctx, s.jobs.Queue("").Job(r.Conversation), r.IsApproved, workflow.SendOptions{RequestID: r.ID})
}

// follow returns the address of the conversation's stream, with a token that opens nothing else.
func (s site) follow(ctx context.Context, r request) (string, error) {
	token, err := client.Call(ctx, s.api, api.JobsTailToken, api.NewTailToken{JobName: api.JobName{ID: r.Conversation}})
	return "/tenure/" + token.Path, err
}
