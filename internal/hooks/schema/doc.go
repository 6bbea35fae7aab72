// Package schema owns how topics, events and webhooks are stored. It is the only code that
// spells their keys, or makes a write to them.
//
// Each transition is one function that returns guarded writes. Its caller commits them, and a
// leader adds its term's fence:
//
//	transition                          function                 caller
//	an event enters the inbox           [Topic.Publish]          webhook
//	it gets its number                  [Topic.Number]           topic
//	it is trimmed                       [Sweep.Next]             topic
//	a webhook is created                [Webhook.Create]         webhook
//	edited, or deleted                  [Webhook.Put]            webhook
//	                                    [Webhook.Delete]         webhook
//	its cursor and log follow the calls [Webhook.Save]           sender
//	is raised past what will be trimmed [Webhook.Abandon]        topic
//	is moved by hand                    [Webhook.Seek]           webhook
//	                                    [Webhook.Skip]           webhook
//	replays are added or dropped        [Webhook.AddReplay]      webhook
//	                                    [Webhook.RetryLosses]    webhook
//	                                    [Webhook.RetryEvent]     webhook
//	                                    [Webhook.CancelReplays]  webhook
//
// Every event that is given up goes through one function, giveUp in loss.go, which records and
// announces it in the commit that moves the cursor.
//
// The package reads no clock: times are arguments. docs/inside/storage.md lists the keys and fields.
package schema
