package worker

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/base/wake"
)

func isGranted(granted chan struct{}) bool {
	select {
	case <-granted:
		return true
	default:
		return false
	}
}

func TestAFreeSlotGoesToTheQueueThatHoldsTheFewest(t *testing.T) {
	s := newSlots(4)
	flood, quiet := &slotUser{offerChanged: wake.New()}, &slotUser{offerChanged: wake.New()}
	for i := range 9 {
		require.Equal(t, i < 4, isGranted(s.request(flood)))
	}
	for range 9 {
		require.False(t, isGranted(s.request(quiet)))
	}
	for range 4 {
		s.release(flood)
	}
	require.Equal(t, []int{2, 2}, []int{flood.running, quiet.running})
}

func TestARestrictedQueueOffersWhatItHoldsUntilItLeavesASlotUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlots(2)
		flood, late := &slotUser{offerChanged: wake.New()}, &slotUser{offerChanged: wake.New()}
		require.Equal(t, 2, s.offer(late, 100))
		for range 2 {
			require.True(t, s.acquire(t.Context(), flood))
		}
		require.False(t, s.acquire(t.Context(), late))
		require.Zero(t, s.offer(late, 100))

		next := s.request(flood)
		s.release(flood)
		require.Equal(t, 1, s.offer(late, 100))
		require.True(t, s.acquire(t.Context(), late))
		s.release(late)
		require.False(t, isGranted(next), "the slot is kept for the job that its leader is about to assign")
		<-next
		require.Equal(t, 2, s.offer(late, 100))
	})
}
