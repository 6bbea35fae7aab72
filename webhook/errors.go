package webhook

import (
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/base/keyring"
	"github.com/tenure/tenure/internal/hooks/schema"
)

var (
	// ErrTopicFull means that a topic is at its cap. The error names the webhook
	// whose backlog holds it there.
	ErrTopicFull = schema.ErrTopicFull
	// ErrInUse means that a topic cannot be deleted, because it has webhooks.
	ErrInUse = errors.New("in use")
	// ErrNoKey means that a webhook's secrets are needed, and are encrypted with a
	// key that is not among [Config.Keys].
	ErrNoKey = keyring.ErrNoKey
)

func wrap(verb, noun, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s %.300q: %w", verb, noun, name, err)
}
