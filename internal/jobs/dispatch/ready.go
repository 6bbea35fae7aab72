package dispatch

// readyIndex holds the jobs that are due, so that the best one which may start is found without
// looking at any that may not.
//
// Jobs wait in buckets: one for each concurrency key, tenant and class. A bucket whose first job may
// start is in its tenant's share of that class, and the share is in the class while its tenant may
// start jobs. So any number of jobs behind a full key, of a tenant at its limit, or of a kind that
// nobody works, cost nothing.
type readyIndex struct {
	keys    map[string]*key // "" holds the jobs without one
	tenants *tenants
}

type key struct {
	running int
	holders int // see [schema.Record.HoldsKey]; one that is being ended is in no bucket
	buckets map[bucketID]*bucket
}

type bucket struct {
	jobs  heap[*job]
	share *share // nil while its first job may not start
	index int32
}

// A bucketID tells apart the buckets of a key. Zero is the ordered bucket, which mixes all jobs.
type bucketID struct {
	tenant *tenant
	class  classID
}

func (j *job) bucketID() bucketID {
	if j.Ordered() {
		return bucketID{}
	}
	return bucketID{tenant: j.tenant, class: j.classID()}
}

func newBucket(ordered bool) *bucket {
	b := &bucket{jobs: heap[*job]{less: (*job).outranks, index: func(j *job) *int32 { return &j.bucketIndex }}}
	if ordered {
		b.jobs.less = (*job).isAheadInKey
	}
	return b
}

func (r *readyIndex) add(j *job) {
	k := r.key(j.Key)
	id := j.bucketID()
	b := k.buckets[id]
	if b == nil {
		b = newBucket(j.Ordered())
		k.buckets[id] = b
	}
	r.withdraw(b)
	b.jobs.push(j)
	j.bucket = b
	r.offer(k, b)
}

func (r *readyIndex) remove(j *job) {
	k := r.keys[j.Key]
	b := j.bucket
	j.bucket = nil
	r.withdraw(b)
	b.jobs.remove(j)
	if b.jobs.len() > 0 {
		r.offer(k, b)
		return
	}
	delete(k.buckets, j.bucketID())
	r.prune(j.Key, k)
}

// addRunning counts a job of a key as running, or no longer.
func (r *readyIndex) addRunning(name string, delta int) {
	if name == "" {
		return
	}
	k := r.key(name)
	k.running += delta
	r.review(name, k)
}

// addHolder counts a job as holding an ordered key, or no longer.
func (r *readyIndex) addHolder(name string, delta int) {
	k := r.key(name)
	k.holders += delta
	r.review(name, k)
}

// review offers or withdraws the buckets of a key whose counts have changed.
func (r *readyIndex) review(name string, k *key) {
	for _, b := range k.buckets {
		if k.admits(b) != (b.share != nil) {
			r.withdraw(b)
			r.offer(k, b)
		}
	}
	r.prune(name, k)
}

func (r *readyIndex) key(name string) *key {
	if r.keys[name] == nil {
		r.keys[name] = &key{buckets: map[bucketID]*bucket{}}
	}
	return r.keys[name]
}

func (r *readyIndex) prune(name string, k *key) {
	if k.running == 0 && k.holders == 0 && len(k.buckets) == 0 {
		delete(r.keys, name)
	}
}

// admits reports whether the first job of one of the key's buckets may start.
func (k *key) admits(b *bucket) bool {
	first := b.jobs.top()
	if first.Ordered() && k.holders > 0 && !first.HoldsKey() {
		return false
	}
	return first.isDue && k.running < max(1, int(first.KeyLimit))
}

// withdraw takes a bucket out of its share. Its first job orders it there, and so must not
// change while it is in.
func (r *readyIndex) withdraw(b *bucket) {
	if b.share != nil {
		b.share.buckets.remove(b)
		r.tenants.markChanged(b.share.tenant)
		b.share = nil
	}
}

// offer puts a bucket in the share of its first job, if that may start.
func (r *readyIndex) offer(k *key, b *bucket) {
	if k.admits(b) {
		first := b.jobs.top()
		b.share = first.tenant.share(first.classID())
		b.share.buckets.push(b)
		r.tenants.markChanged(first.tenant)
	}
}
