package datefile

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/base/check"
)

const (
	// recurFor is for how many years from now an event that recurs is spelt out.
	recurFor   = 10
	maxEntries = check.MaxCalendarEntries
	// maxZones bounds the definitions in a file. There are fewer zones than that.
	maxZones = 600
)

// A calendarFile is an iCalendar file that is being read.
type calendarFile struct {
	since, horizon time.Time // between these, recurring events are spelt out
	steps          int       // see maxSteps

	definitions map[string]*component // of zones, by TZID
	zones       map[string]zone       // those that have been looked up
	local       zone                  // for times that name none; nil if it is not known

	overrides map[string][]override // by UID
}

// parseICalendar starts each error with the number of a line.
func parseICalendar(text string, o Options) ([]string, error) {
	components, err := readComponents(text)
	if err != nil {
		return nil, err
	}
	f := &calendarFile{
		since:       o.Now.AddDate(-1, 0, 0),
		horizon:     o.Now.AddDate(recurFor, 0, 0),
		definitions: map[string]*component{},
		zones:       map[string]zone{},
		overrides:   map[string][]override{},
	}
	if err := f.findZones(components, o.Zone); err != nil {
		return nil, err
	}
	events := currentEvents(components)
	if err := f.findOverrides(events); err != nil {
		return nil, err
	}
	entries := map[string]bool{}
	for _, event := range events {
		occurrences, err := f.read(event)
		if err != nil {
			return nil, err
		}
		for _, occurrence := range occurrences {
			for _, entry := range occurrence.entries() {
				entries[entry] = true
			}
			if len(entries) > maxEntries {
				return nil, event.errorAt(event.line, fmt.Errorf("with it the calendar has over %d dates and ranges, which is the limit", maxEntries))
			}
		}
	}
	return slices.Sorted(maps.Keys(entries)), nil
}

func (f *calendarFile) findZones(components []*component, given string) (err error) {
	var ofFile string
	for _, c := range components {
		if c.kind == "VTIMEZONE" && len(f.definitions) < maxZones {
			f.definitions[c.get("TZID").value] = c
		}
		if name := c.get("X-WR-TIMEZONE").value; name != "" {
			ofFile = name
		}
	}
	if given != "" {
		f.local, err = ianaZone(given)
	} else if ofFile != "" {
		f.local, _ = f.zone(ofFile) // an event that needs it then asks for one
	}
	if err != nil {
		return fmt.Errorf("1: --tz: %w", err)
	}
	return nil
}

func isCancelled(event *component) bool { return event.says("STATUS", "CANCELLED") }

// currentEvents leaves out the older versions of a series or an override, and the overrides of a series that is cancelled.
// Other events stay even if they share a UID, as all the events of some feeds do.
func currentEvents(components []*component) []*component {
	type identity struct{ uid, replaces string }
	identify := func(event *component) (identity, bool) {
		id := identity{uid: event.get("UID").value, replaces: event.get("RECURRENCE-ID").value}
		return id, id.uid != "" && (id.replaces != "" || event.get("RRULE").value != "")
	}
	version := func(event *component) int {
		n, _ := strconv.Atoi(event.get("SEQUENCE").value) // it is zero by default
		return n
	}
	events := slices.DeleteFunc(slices.Clone(components), func(c *component) bool { return c.kind != "VEVENT" })
	latest := map[identity]*component{}
	for _, event := range events {
		if id, has := identify(event); has && (latest[id] == nil || version(event) > version(latest[id])) {
			latest[id] = event
		}
	}
	return slices.DeleteFunc(events, func(event *component) bool {
		id, has := identify(event)
		series := latest[identity{uid: id.uid}]
		return has && (version(event) < version(latest[id]) || id.replaces != "" && series != nil && isCancelled(series))
	})
}

func (f *calendarFile) findOverrides(events []*component) error {
	for _, event := range events {
		p := event.get("RECURRENCE-ID")
		if p.value == "" {
			continue
		}
		replaces, err := f.moment(p, p.value)
		if err != nil {
			return event.errorIn(p, err)
		}
		uid := event.get("UID").value
		f.overrides[uid] = append(f.overrides[uid], override{event: event, replaces: replaces, andFuture: p.andFuture})
	}
	return nil
}

func (f *calendarFile) overridesOf(event *component) []override {
	return f.overrides[event.get("UID").value]
}

// read returns an event's occurrences.
func (f *calendarFile) read(event *component) ([]occurrence, error) {
	if isCancelled(event) {
		return nil, nil
	}
	first, err := f.firstOf(event)
	if err != nil || event.get("RECURRENCE-ID").value != "" {
		return []occurrence{first}, err
	}
	all, err := f.occurrencesOf(event, first)
	if err != nil {
		return nil, err
	}
	return f.applyToFuture(event, first, all)
}
