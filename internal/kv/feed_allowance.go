package kv

// AllowanceKey holds a number of bytes while etcd is short of space. Each queue then keeps at
// most that much of its successes, and of its failures; and each topic that much of the
// events that no webhook needs. It is on the lease of the process that watches over the space.
const AllowanceKey = "allowance"

// Allowance returns a feed that reports the allowance, or zero for none, at first and after
// each change.
func (fs *Feeds) Allowance(changed func(bytes int64)) *Feed {
	return fs.Mirror(Span{Key: fs.conn.root.Key(AllowanceKey)}, func(changes []Entry, _ int64) {
		for _, e := range changes {
			bytes, _, _ := Decode[int64](e) // a corrupt one is none
			changed(max(bytes, 0))
		}
	})
}
