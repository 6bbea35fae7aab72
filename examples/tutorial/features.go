package main

import "context"

var features = []func(context.Context, *shop) error{
	addEmail,
	addReport,
	addOrders,
	addWebhook,
}
