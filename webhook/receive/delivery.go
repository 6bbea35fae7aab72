package receive

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tenure/tenure/internal/base/callback"
	"github.com/tenure/tenure/internal/hooks/envelope"
	"github.com/tenure/tenure/internal/hooks/signature"
)

// A Delivery is one event of a request whose signature holds.
type Delivery struct {
	// ID is the same for every attempt at an event. Time is when this one was signed.
	ID   string
	Time time.Time
	// Payload is the event's, byte for byte. In a call of many events, JSON loses the white
	// space around it.
	Payload []byte
	// Header is the request's. No signature covers it as a whole.
	Header http.Header
	// ContentType is the payload's. It is signed only in a call of many events.
	ContentType string
	// The rest is signed too, and zero unless the sender is Tenure. A test event has
	// no Number and no Token.
	Type, Webhook, Topic string
	OrderingKey          string
	Number, Token        int64
}

// unpack returns the events of a request, in order.
func unpack(header http.Header, f signature.Facts, body []byte) ([]Delivery, error) {
	call := Delivery{
		ID:          f.ID,
		Time:        f.Time,
		Payload:     body,
		Header:      header,
		ContentType: header.Get("Content-Type"),
		OrderingKey: f.OrderingKey,
		Type:        f.Type,
		Webhook:     f.Webhook,
		Topic:       f.Topic,
		Number:      f.Number,
		Token:       f.Token,
	}
	if f.Type != envelope.Type {
		return []Delivery{call}, nil
	}
	events, err := envelope.Decode(body)
	deliveries := make([]Delivery, len(events))
	for i, e := range events {
		d := call
		d.ID = e.ID
		d.Type = e.Type
		d.Number = e.Number
		d.Payload = e.Payload
		d.ContentType = e.ContentType
		d.OrderingKey = e.OrderingKey
		deliveries[i] = d
	}
	return deliveries, err
}

// handleAll gives a route the events of a request. It stops at the first that fails, so that order is kept.
func (h *Handler) handleAll(ctx context.Context, r route, deliveries []Delivery) (int, error) {
	if r.HandleMany != nil {
		return h.handle(r, deliveries, func(fresh []Delivery) error { return r.HandleMany(ctx, fresh) })
	}
	for _, d := range deliveries {
		if code, err := h.handle(r, []Delivery{d}, func([]Delivery) error { return r.Handle(ctx, d) }); err != nil {
			return code, err
		}
	}
	return http.StatusNoContent, nil
}

// handle makes one call to the user's code, with those deliveries that are no repeats.
func (h *Handler) handle(r route, deliveries []Delivery, call func([]Delivery) error) (int, error) {
	var claimed []Delivery
	succeeded := false
	defer func() {
		for _, d := range claimed {
			r.memory.release(d.Topic, d.ID, succeeded)
		}
	}()
	for _, d := range deliveries {
		switch r.memory.claim(d.Topic, d.ID) {
		case fresh:
			claimed = append(claimed, d)
		case handling:
			return http.StatusConflict, errors.New("this id is being handled")
		case handled:
		}
	}
	if len(claimed) == 0 {
		return http.StatusNoContent, nil
	}
	if err := callback.Catch(func() error { return call(slices.Clone(claimed)) }); err != nil {
		h.cfg.Logger.Error("handler failed", zap.String("id", claimed[0].ID), zap.String("type", claimed[0].Type), zap.Error(err))
		return http.StatusInternalServerError, errors.New("the handler failed")
	}
	succeeded = true
	return http.StatusNoContent, nil
}
