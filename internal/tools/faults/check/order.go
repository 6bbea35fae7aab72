package check

// keysKeptOrder is G14: an event is sent only once the one before it with its key was accepted or given up.
func (j *judge) keysKeptOrder() {
	previous := map[int64]int64{} // by number
	last := map[string]int64{}    // by key
	for i, e := range j.log {
		if e.OrderingKey != "" {
			previous[int64(i+1)] = last[e.OrderingKey]
			last[e.OrderingKey] = int64(i + 1)
		}
	}
	type delivery struct {
		webhook string
		number  int64
	}
	accepted := map[delivery]bool{}
	call := map[delivery]int64{} // that last carried it
	keyed := map[string]bool{}
	for folder := range j.dirs {
		if name, ok := webhookOf(folder); ok {
			keyed[name] = j.specOf(name).OrderedByKey
		}
	}
	for _, a := range j.Arrivals {
		this := delivery{webhook: a.Webhook, number: a.Number}
		before := delivery{webhook: a.Webhook, number: previous[a.Number]}
		settled := before.number == 0 || accepted[before] || j.givenUp[a.Webhook][before.number]
		if keyed[a.Webhook] && !settled && call[before] != a.Call {
			j.violate("G14", "%s got event %s before it had accepted %s, of the same key", a.Webhook, str(a.Number), str(before.number))
		}
		accepted[this] = accepted[this] || a.Accepted
		call[this] = a.Call
	}
}
