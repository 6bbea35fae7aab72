package webhook

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/backoff"
	"github.com/tenure/tenure/internal/kv"
)

// A leader is blocked when it cannot make a call at all: its own settings forbid the address,
// its proxy is down, or the secrets are damaged. That is no attempt, and uses nothing up.
//
// Processes with the same network settings have the same reach, which each offers in its
// group. A leader that is blocked lists its reach in the cursor. One process of each reach
// that is not listed then joins the line, and the leader makes way.

// maxUnable bounds the list. A fleet has one reach, or two during a deploy.
const maxUnable = 16

// unable is the reaches from which one generation of a webhook could not be called.
type unable struct {
	Generation int64    `json:"generation"`
	Reaches    []string `json:"reaches"`
}

func (u unable) of(generation int64) []string {
	if u.Generation != generation {
		return nil
	}
	return u.Reaches
}

// needs is what a member of the group must offer to lead the webhook, as this process sees it.
func (r *Registry) needs(s subscriber) (needs []string) {
	if s.Sealed != nil {
		needs = append(needs, s.Sealed.Key)
	}
	if unable := s.unable.of(s.Generation); len(unable) > 0 && !slices.Contains(unable, r.client.Reach()) {
		needs = append(needs, r.client.Reach())
	}
	return needs
}

// A block is why a leader cannot call. The zero value is that of one that can.
type block struct {
	reason string
	tries  int       // calls that could not be made; none if it is the secrets
	until  time.Time // of the pause after the last of them
	called bool      // a call has been made, so this process's reach will do
}

var errMakingWay = errors.New("another process may be able to call the webhook")

// blockedBy takes in that a call could not be made.
func (s *sender) blockedBy(reason string) {
	if s.block.reason == "" {
		s.log().Warn("this node cannot call the webhook, and leaves it to one that can", zap.String("reason", reason))
		s.urgent = true
	}
	tries := s.block.tries + 1
	pause := backoff.Delay(tries, 50*time.Millisecond, 10*time.Second)
	s.block = block{reason: reason, tries: tries, until: time.Now().Add(pause)}
	time.AfterFunc(pause, s.changed.Raise)
}

// mayCall reports whether a call should be tried now. It fails with errMakingWay.
func (s *sender) mayCall(ctx context.Context) (bool, error) {
	if s.block.tries == 0 {
		return true, nil
	}
	if s.urgent || s.calling > 0 || time.Now().Before(s.block.until) {
		return false, nil
	}
	seat, err := s.election(s.hook).Seat(ctx)
	switch {
	case err != nil && !kv.Transient(err):
		return false, err
	case seat.Waiting > 0:
		return false, errMakingWay
	}
	return true, nil
}

// unableNow is the list to store in place of the one that was read.
func (s *sender) unableNow(read unable) unable {
	reach, reaches := s.r.client.Reach(), slices.Clone(read.of(s.hook.Generation))
	switch {
	case s.block.called:
		reaches = slices.DeleteFunc(reaches, func(listed string) bool { return listed == reach })
	case s.block.tries > 0 && !slices.Contains(reaches, reach):
		reaches = append(reaches, reach)
	}
	if len(reaches) == 0 {
		return unable{}
	}
	return unable{Generation: s.hook.Generation, Reaches: reaches[max(len(reaches)-maxUnable, 0):]}
}
