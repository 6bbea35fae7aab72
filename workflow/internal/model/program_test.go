package model_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// An op is one line of a generated workflow.
type op struct {
	Kind string // one of kinds, or "fee"
	Name string
	// Undo names the undo that is registered before an op that charges. A child run that has none undoes only itself.
	Undo      string
	UndoIsJob bool
	// HasResult says that the function gets a value from it, and returns early without one.
	HasResult bool
	// Gap names a step between the undo and the op.
	Gap           string
	MayRenameUndo bool
	ChosenID      bool
	Branches      [][]op
}

var kinds = []string{"charge", "charge", "charge", "note", "note", "sleep", "wait", "wait", "job", "run", "jobs", "runs", "all"}

// accounts is what the op charges.
func (o op) accounts() []string {
	switch o.Kind {
	case "fee", "charge", "job", "run":
		return []string{o.Name}
	case "jobs", "runs":
		return []string{o.Name + ".0", o.Name + ".1", o.Name + ".2"}
	}
	return nil
}

func (o op) String() string {
	text := o.Kind + " " + o.Name
	if o.Undo != "" {
		text = fmt.Sprintf("undo(%s, job %t) %s %s", o.Undo, o.UndoIsJob, o.Gap, text)
	}
	if o.Branches != nil {
		text += fmt.Sprint(o.Branches)
	}
	return strings.Join(strings.Fields(text), " ") + ";"
}

func flatten(program []op) (all []op) {
	for _, o := range program {
		all = append(all, o)
		for _, branch := range o.Branches {
			all = append(all, flatten(branch)...)
		}
	}
	return all
}

// A generator makes programs, and deploys. Only the goroutine of the test uses it.
type generator struct {
	*rand.Rand
	names int
}

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) name(kind string) string {
	g.names++
	return fmt.Sprint(kind, g.names)
}

func (g *generator) program() []op {
	// The fee has no undo, and comes before all undos.
	return append([]op{{Kind: "fee", Name: "fee"}}, g.ops(2+g.IntN(5), 0)...)
}

func (g *generator) ops(n, depth int) []op {
	ops := make([]op, n)
	for i := range ops {
		ops[i] = g.op(depth)
	}
	return ops
}

func (g *generator) op(depth int) op {
	o := op{Kind: pick(g, kinds), HasResult: g.oneIn(2), ChosenID: g.oneIn(2), MayRenameUndo: g.oneIn(2)}
	if o.Kind == "all" && depth == 2 {
		o.Kind = "note"
	}
	o.Name = g.name(o.Kind)
	if o.Kind == "all" {
		o.Branches = [][]op{g.ops(1+g.IntN(2), depth+1), g.ops(1+g.IntN(2), depth+1)}
	}
	undoesItself := (o.Kind == "run" || o.Kind == "runs") && g.oneIn(3)
	if o.accounts() != nil && !undoesItself {
		o.Undo = g.name("undo")
		o.UndoIsJob = g.oneIn(2)
	}
	return o
}

// deploy adds, drops, renames or moves a step.
func (g *generator) deploy(old []op) []op {
	return append([]op{old[0]}, g.edit(old[1:])...)
}

func (g *generator) edit(old []op) []op {
	ops := slices.Clone(old)
	if len(ops) == 0 {
		return g.ops(1, 1)
	}
	i := g.IntN(len(ops))
	o := &ops[i]
	switch change := g.IntN(7); {
	case o.Branches != nil && g.oneIn(2):
		o.Branches = [][]op{g.edit(o.Branches[0]), o.Branches[1]}
	case change <= 1:
		return slices.Insert(ops, i, g.op(1))
	case change == 2:
		return slices.Delete(ops, i, i+1)
	// No op gets both of these. An undo with a new name and a new step behind it is a new undo of that step, for all
	// that a run can tell.
	case change == 3 && o.Undo != "" && o.MayRenameUndo:
		o.Undo = g.name("undo")
	case change == 4 && o.Undo != "" && !o.MayRenameUndo:
		o.Gap = g.name("gap")
	case change == 5 && o.Branches == nil:
		o.Name = g.name(o.Kind) // which is a new step, with accounts of its own
		if o.Undo != "" {
			o.Undo = g.name("undo")
		}
	default:
		moved := *o
		ops = slices.Delete(ops, i, i+1)
		return slices.Insert(ops, g.IntN(len(ops)+1), moved)
	}
	return ops
}
