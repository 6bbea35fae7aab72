package deliver

import "github.com/tenure/tenure/internal/hooks/schema"

// addToLog gives the delivery log a line for each event of a call. The next save stores them.
func (d *Deliverer) addToLog(call *Call, v *Verdict) {
	line := schema.LogLine{
		Time:     v.Time,
		Duration: int64(v.Duration),
		Code:     v.Code,
		Excerpt:  v.Excerpt,
		CallID:   v.CallID,
		Events:   v.Events,
		Replay:   call.isReplay,
	}
	for i := range call.Messages {
		m := &call.Messages[i]
		line.Number = m.Number
		line.ID = m.ID
		line.Type = m.Type
		d.log.Append(&line, &d.settings)
	}
}
