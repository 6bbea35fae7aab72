// Package webhook delivers events to HTTP endpoints: signed, in order, and from
// whichever process is up.
//
// [Registry.Publish] adds an [Event] to a topic, and [Registry.PublishWrite] does so as
// part of any commit. The topic's elected leader numbers its events in commit
// order. [Registry.Create] subscribes a URL to a topic. Each webhook has an
// elected leader too, which posts the events from the webhook's cursor on, and
// moves the cursor under its fence. [Registry.Run] takes a share of both kinds of
// leading. [Ref.Log] and [TopicRef.Fates] say what was sent, and what the answer
// was. Package receive is the other end.
//
// # Guarantees
//
// An event that was acknowledged reaches each webhook subscribed to it at least
// once, or is recorded there as given up. Replays aside, first arrivals keep the
// order of publishing, unless the webhook allows parallel calls. With
// [Spec.OrderedByKey], those of each ordering key do, whatever the parallelism. A
// handover that drains in time repeats nothing, and a crash at most [Spec.Window] events.
//
// [Ref.Delete] is one transaction, which takes the webhook's state and election
// keys with it. Nothing of that webhook is written again, and one of the same
// name starts clean. A process that is paused or cut off may not know that yet:
// it can send at most one more window. Every call carries the event's id and the
// leader's token, so that a receiver can refuse a repeated or stale one.
//
// A webhook's leader times retries by its wall clock, and a topic's leader the age
// of events. Order depends on no clock.
package webhook
