package schema

import "github.com/tenure/tenure/internal/kv"

// DefaultsKey is where a kind's default options are.
func DefaultsKey(root kv.Root, kind string) string { return root.Key("kinds/" + kv.Escape(kind)) }

// SetDefaults is the write that stores them. Nil deletes them.
func SetDefaults(root kv.Root, kind string, defaults []byte) kv.Write {
	op := kv.Op{Key: DefaultsKey(root, kind), Value: defaults}
	if defaults == nil {
		op = kv.Delete(op.Key)
	}
	return kv.Write{Verb: "store the defaults of kind", Name: kind, Ops: []kv.Op{op}}
}
