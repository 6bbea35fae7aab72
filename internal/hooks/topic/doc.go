// Package topic is one term of a topic's leader. It numbers events at the head of the log, and
// trims them at the tail.
//
// The numberer moves events from the inbox to the log, in the order of their commits. The trimmer
// reviews what retention allows, and removes the rest. Before it trims an event, it records that
// as given up at each webhook that still needs it, so nothing is gone without a record.
//
// Every commit carries the term's fence. The leader's wall clock gives events their age. Their
// order depends on no clock.
package topic
