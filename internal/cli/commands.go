package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/client"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/seq"
	"github.com/tenure/tenure/internal/kv"
	"github.com/tenure/tenure/internal/service/field"
)

// The shapes of command that most operations have.

// ask calls an operation. The first call connects.
func ask[In, Out any](ctx context.Context, a *app, op api.Operation[In, Out], in In) (out Out, _ error) {
	if err := a.connect(ctx); err != nil {
		return out, err
	}
	return client.Call(ctx, a.service, op, in)
}

// askAll reads a whole list, or as much as the request's limit says, so that a failure prints no part of one.
func askAll[In, Item any, P api.Paged[In]](ctx context.Context, a *app, op api.Listing[In, Item], in In) ([]Item, error) {
	if err := a.connect(ctx); err != nil {
		return nil, err
	}
	paging := P(&in).Page()
	limit := paging.Limit
	paging.Limit = min(limit, api.MaxPage)
	return seq.Collect(client.All[In, Item, P](ctx, a.service, op, in), limit)
}

// call is a command that calls an operation, and prints its answer.
func call[In, Out any](a *app, use string, op api.Operation[In, Out], printAnswer func(In, Out) error, but ...string) *cobra.Command {
	return command(use, op.Summary, func(ctx context.Context, in In) error {
		out, err := ask(ctx, a, op, in)
		if err != nil {
			return err
		}
		return printAnswer(in, out)
	}, but...)
}

// get is a command that describes one thing.
func get[In, Out any](a *app, use string, op api.Operation[In, Out], factsOf func(Out) []fact) *cobra.Command {
	return call(a, use, op, func(_ In, out Out) error { return describe(a.printer, out, factsOf(out)) })
}

// act is a command that does one thing to what its argument names, and says so.
func act[In any](a *app, use string, op api.Operation[In, api.Nothing], done string, but ...string) *cobra.Command {
	return call(a, use, op, func(in In, _ api.Nothing) error { return a.done(nameOf(in), done) }, but...)
}

// nameOf is the id or the name in a request.
func nameOf[In any](in In) string {
	fields := field.Of(&in)
	return cmp.Or(field.Find(fields, "id"), field.Find(fields, "name")).Get()
}

// listing is a command that reads a list, which fetch can do in its own way.
func listing[In any, P api.Paged[In]](use, short string, fetch func(context.Context, In) error, but ...string) *cobra.Command {
	var limit int
	cmd := command(use, short, func(ctx context.Context, in In) error {
		if err := check.AtLeast("--limit", limit, 0); err != nil {
			return err
		}
		P(&in).Page().Limit = limit
		return fetch(ctx, in)
	}, append(but, "limit", "offset", "all")...)
	cmd.Flags().IntVar(&limit, "limit", 0, "list at most this many; 0 lists all")
	return cmd
}

func limitByDefault(listing *cobra.Command, items string) *cobra.Command {
	limit := listing.Flags().Lookup("limit")
	limit.DefValue = items
	cobra.CheckErr(limit.Value.Set(items))
	return listing
}

// list is a command that prints a list as a table.
func list[In, Item any, P api.Paged[In]](a *app, use string, op api.Listing[In, Item], headings string, row func(Item) []string) *cobra.Command {
	return listing[In, P](use, op.Summary, func(ctx context.Context, in In) error {
		items, err := askAll[In, Item, P](ctx, a, op, in)
		if err != nil {
			return err
		}
		return table(a.printer, items, headings, row)
	})
}

// edit is a command that changes only the settings whose flags are given. try reads them, changes them with over, and stores
// them. It is called again if someone else was quicker.
func edit[Spec any](a *app, use, short, done string, try func(ctx context.Context, given Spec, over func(Spec) Spec) error, but ...string) *cobra.Command {
	return formCommand(use, short, func(ctx context.Context, given Spec, fm form[Spec]) error {
		if err := kv.RetryOnConflict(ctx, func() error { return try(ctx, given, fm.over) }); err != nil {
			return err
		}
		return a.done(nameOf(given), done)
	}, but...)
}

// facts is the fields that are set.
func facts[T any](value T) (all []fact) {
	for _, f := range field.Of(&value) {
		all = append(all, fact{name: f.Key, value: f.Get()})
	}
	return all
}

// summary is the settings that are set, on one line.
func summary[T any](settings T) string {
	var words []string
	for _, f := range field.Of(&settings) {
		if value := f.Get(); value != "" && f.Key != "name" && f.Key != "queue" {
			words = append(words, f.Flag()+"="+value)
		}
	}
	return strings.Join(words, " ")
}
