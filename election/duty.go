package election

import (
	"context"

	"github.com/tenure/tenure/internal/base/check"
)

// A Duty is what a member of a [Group] does for one election. Set either Lead or Prepare.
type Duty struct {
	// Lead is called for each term, under the contract of [Election.Lead].
	Lead LeadFunc
	// Prepare is for a leader that takes a while to get ready, as by loading a mirror. It
	// is called before each campaign, and so while the last leader still leads: one that
	// stops keeps its term until a successor is in line, for up to two seconds.
	//
	// lead is for that one term. release, if not nil, is called when the term is over, or
	// will not come. An error is logged, and Prepare is called again after a pause.
	Prepare func(ctx context.Context) (lead LeadFunc, release func(), err error)
	// Needs keeps the election to the members that offer all of these: see [GroupConfig].
	Needs []string
}

func (d Duty) check(e *Election) error {
	switch err := e.check(); {
	case err != nil:
		return err
	case d.Lead == nil && d.Prepare == nil:
		return e.wrap(check.Refuse("the callback is nil"))
	case d.Lead != nil && d.Prepare != nil:
		return e.wrap(check.Refuse("the duty has both Lead and Prepare"))
	}
	return nil
}

func (d Duty) prepare(ctx context.Context) (LeadFunc, func(), error) {
	if d.Prepare == nil {
		return d.Lead, nil, nil
	}
	return d.Prepare(ctx)
}
