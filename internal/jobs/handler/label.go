package handler

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/label"
)

// AllLabels is the job's labels, with those that have been added.
func (c *Call) AllLabels() label.Set { return c.Output().Added.Over(c.Labels) }

// AddLabel stores a label at once, unless the job has it. It replaces one of the same name.
func (c *Call) AddLabel(ctx context.Context, name, value string) error {
	if err := label.CheckOne(name, value); err != nil {
		return err
	}
	c.labelling.Lock()
	defer c.labelling.Unlock()
	pair := name + "=" + value
	all := c.AllLabels()
	switch {
	case slices.Contains(all, pair):
		return nil
	case len(all) >= label.MaxStored && !all.HasName(name):
		return check.Invalid(fmt.Errorf("label %q cannot be added: the job has %d already", name, len(all)))
	}
	added := label.Set{pair}.Over(c.Output().Added)
	if err := c.Committer.SaveLabels(ctx, added); err != nil {
		return err
	}
	c.Edit(func(o *Output) { o.Added = added })
	return nil
}
