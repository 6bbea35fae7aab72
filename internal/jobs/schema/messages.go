package schema

import (
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/kv"
)

// Messages is what a workflow has declared that it receives. One without any has declared nothing, and takes all.
type Messages struct {
	Signals   []string `json:"signals,omitempty"`
	Questions []string `json:"questions,omitempty"`
}

// MessagesKey is where the workers of a workflow store those.
func MessagesKey(root kv.Root, kind string) string { return root.Key("messages/" + kv.Escape(kind)) }

// Check refuses a signal that a run of the workflow would never receive.
func (m Messages) Check(workflow string, s *Signal) error {
	noun, names := "signal", m.Signals
	if s.Asks {
		noun, names = "question", m.Questions
	}
	if len(m.Signals)+len(m.Questions) == 0 || slices.Contains(names, s.Name) {
		return nil
	}
	return check.Invalid(fmt.Errorf("workflow %q has no %s %q: it has the signals %q, and the questions %q", workflow, noun, s.Name, m.Signals, m.Questions))
}

// SetMessages is the write that stores them. Nil deletes them.
func SetMessages(root kv.Root, kind string, messages []byte) kv.Write {
	op := kv.Op{Key: MessagesKey(root, kind), Value: messages}
	if messages == nil {
		op = kv.Delete(op.Key)
	}
	return kv.Write{Verb: "store the signals of workflow", Name: kind, Ops: []kv.Op{op}}
}
