package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/archive"
	"github.com/tenure/tenure/internal/base/bind"
	"github.com/tenure/tenure/internal/base/stamp"
	"github.com/tenure/tenure/internal/history"
)

func (s *Service) addArchive() {
	handle(s, api.ArchiveStatus, func(ctx context.Context, _ api.Nothing) (api.Archive, error) {
		status, err := archive.StatusOf(ctx, s.Store)
		status.Lag = status.Lag.Round(time.Millisecond)
		return bind.Out[api.Archive](status), err
	})
	act(s, api.ArchiveDetach, func(ctx context.Context, d api.Detachment) error {
		if d.Force {
			return archive.ForceDetach(ctx, s.Store)
		}
		err := archive.Detach(ctx, s.Store)
		if errors.Is(err, archive.ErrOwed) {
			return hasWork(err.Error())
		}
		return err
	})
	handle(s, api.Charts, func(ctx context.Context, q api.ChartQuery) (api.Samples, error) {
		return s.archivedSamples(ctx, time.Time(q.Since))
	})
}

// samplesPerChart is about as many as a chart can show.
const samplesPerChart = 360

func (s *Service) archivedSamples(ctx context.Context, since time.Time) (api.Samples, error) {
	samples := api.Samples{Jobs: []api.JobSample{}, Lag: []api.LagSample{}}
	found, err := history.Find(ctx, s.db)
	if found == nil {
		return samples, err
	}
	now := stamp.Now()
	answer, err := found.Ask(ctx, history.Question{Samples: &history.SampleQuery{Since: stamp.Of(since), Until: now, Most: samplesPerChart}})
	for _, one := range answer.Samples {
		seconds := max(min(time.Duration(one.Minutes)*time.Minute, now.Sub(one.Time)), time.Second).Seconds() // the last is not over
		samples.Lag = append(samples.Lag, api.LagSample{Time: one.Time.Time(), Lag: one.Lag, Minutes: one.Minutes})
		samples.Jobs = append(samples.Jobs, api.JobSample{
			Time:      one.Time.Time(),
			Scheduled: int(one.Scheduled),
			Ready:     int(one.Ready),
			Running:   int(one.Running),
			Succeeded: float64(one.Succeeded) / seconds,
			Failed:    float64(one.Failed) / seconds,
			Minutes:   one.Minutes,
		})
	}
	return samples, err
}

// keepSamplesEvery is how often the archive is given the highest figures since the last time.
const keepSamplesEvery = 15 * time.Second

// sampleKeeper returns the duty that takes the samples from before this process out of the archive, and then puts its own in.
func (s *Service) sampleKeeper() func(context.Context) error {
	var kept time.Time
	isFilled := false
	return func(ctx context.Context) error {
		if !isFilled {
			earlier, err := s.archivedSamples(ctx, time.Now().Add(-maxSamples*sampleEvery))
			if err != nil {
				return err
			}
			s.recent.fillIn(earlier)
			isFilled = true
		}
		peak, isSampled := s.recent.peakSince(kept)
		if !isSampled || time.Since(kept) < keepSamplesEvery {
			return nil
		}
		kept = time.Now()
		found, err := history.Find(ctx, s.db)
		if found != nil {
			_, err = found.Ask(ctx, history.Question{Depth: &peak})
		}
		return err
	}
}

// fillIn puts samples in front of those that it has.
func (h *recent) fillIn(earlier api.Samples) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.jobs = prepend(earlier.Jobs, h.jobs, timeOfJobs)
	h.lag = prepend(earlier.Lag, h.lag, timeOfLag)
}

func prepend[T any](earlier, later []T, timeOf func(T) time.Time) []T {
	overlaps := func(sample T) bool { return len(later) > 0 && !timeOf(sample).Before(timeOf(later[0])) }
	return append(slices.DeleteFunc(earlier, overlaps), later...)
}

// peakSince is the highest of each figure that this process has sampled since a time.
func (h *recent) peakSince(since time.Time) (peak history.Sample, isSampled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	peak.Time = stamp.Now()
	for _, s := range h.jobs {
		if s.Minutes == 0 && s.Time.After(since) {
			isSampled = true
			peak.Scheduled = max(peak.Scheduled, int64(s.Scheduled))
			peak.Ready = max(peak.Ready, int64(s.Ready))
			peak.Running = max(peak.Running, int64(s.Running))
		}
	}
	for _, s := range h.lag {
		if s.Minutes == 0 && s.Time.After(since) {
			peak.Lag = max(peak.Lag, s.Lag)
		}
	}
	return peak, isSampled
}
