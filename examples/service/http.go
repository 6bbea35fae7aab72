package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/tenure/tenure/scheduler"
	"github.com/tenure/tenure/store"
)

func decodeOrder(w http.ResponseWriter, r *http.Request) (v Order, err error) {
	dec := json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&v); err != nil {
		return v, invalid(err.Error())
	}
	return v, nil
}

func reply(w http.ResponseWriter, status int, v Order) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(v)
}

func invalid(cause string) error { return fmt.Errorf("%w: %s", store.ErrInvalid, cause) }

func fail(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, store.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, store.ErrNotFound):
		http.Error(w, "not found", http.StatusNotFound)
	case errors.Is(err, store.ErrExists):
		http.Error(w, "already exists", http.StatusConflict)
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, store.ErrUnknown), errors.Is(err, scheduler.ErrQueueFull):
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	default:
		log.Print(err)
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
}
