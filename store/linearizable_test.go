package store_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "github.com/tenure/tenure/internal/testkit"
	"github.com/tenure/tenure/store"
)

var seed = flag.Uint64("seed", 0, "seed of the random histories; 0 picks one")

// The model is three records, each holding a value that is written only once,
// or 0 if absent. A call expects some of them, and sets some.
type (
	cells [3]int
	call  struct{ expect, set map[int]int }
)

var cellModel = porcupine.Model{
	Init: func() any { return cells{} },
	Step: func(state, input, applied any) (bool, any) {
		now, c := state.(cells), input.(call)
		holds := true
		for i, want := range c.expect {
			holds = holds && now[i] == want
		}
		if holds {
			for i, value := range c.set {
				now[i] = value
			}
		}
		return holds == applied.(bool), now
	},
}

func TestGroupCommitIsLinearizable(t *testing.T) {
	t.Parallel()
	chosen := *seed
	if chosen == 0 {
		chosen = rand.Uint64()
	}
	t.Log("-seed", chosen)
	etcd := Start(t)
	flaky, link := etcd.Faulty(store.Config{Timeout: Patience})
	stores := []*store.Store{etcd.Store("steady"), flaky}

	var mu sync.Mutex
	var history []porcupine.Operation
	var clock, applied, refused atomic.Int64
	record := func(client int, began int64, c call, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		history = append(history, porcupine.Operation{ClientId: client, Input: c, Call: began, Output: ok, Return: clock.Add(1)})
	}

	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			random, st := rand.New(rand.NewPCG(chosen, uint64(client))), stores[client%2]
			records := store.NewCollection[int](st, "cells")
			for step := range 100 {
				c := call{map[int]int{}, map[int]int{}}
				var writes []store.Write
				for _, i := range random.Perm(3)[:1+random.IntN(2)] {
					began := clock.Add(1)
					r, err := records.Get(Context(t), fmt.Sprint(i))
					if !errors.Is(err, store.ErrNotFound) && !assert.NoError(t, err) {
						return
					}
					record(client, began, call{expect: map[int]int{i: r.Value}}, true)
					c.expect[i] = r.Value
					switch r.Value = int(clock.Add(1)); {
					case err != nil:
						writes, c.set[i] = append(writes, records.Create(fmt.Sprint(i), r.Value)), r.Value
					case random.IntN(3) == 0:
						writes = append(writes, r.Unchanged())
					case random.IntN(4) == 0:
						writes, c.set[i] = append(writes, records.Delete(r)), 0
					default:
						writes, c.set[i] = append(writes, records.Update(r)), r.Value
					}
				}
				if client == 0 && step%20 == 10 {
					link.Hangup()
				}
				began := clock.Add(1)
				_, err := st.Commit(Context(t), writes...)
				if _, ok := errors.AsType[*store.WriteError](err); ok {
					refused.Add(1)
				} else if assert.NoError(t, err) {
					applied.Add(1)
				}
				record(client, began, c, err == nil)
			}
		})
	}
	clients.Wait()
	require.Positive(t, applied.Load())
	require.Positive(t, refused.Load())
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(cellModel, history, time.Minute))
}
