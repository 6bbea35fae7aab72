package datefile

import (
	"bufio"
	"errors"
	"fmt"
	"regexp"
	"strings"

	ics "github.com/arran4/golang-ical"
)

// A component is what stands between a BEGIN and its END. The library's own components do not know their lines.
type component struct {
	kind       string
	line       int
	properties []property
	children   []*component
}

// A property is one line of a file, unfolded.
type property struct {
	line        int
	name, value string
	zone        string // its TZID
	andFuture   bool   // it has RANGE=THISANDFUTURE
}

// all returns the properties of one name.
func (c *component) all(name string) (found []property) {
	for _, p := range c.properties {
		if p.name == name && p.value != "" {
			found = append(found, p)
		}
	}
	return found
}

// get returns the first of those, or the zero property.
func (c *component) get(name string) property {
	if found := c.all(name); len(found) > 0 {
		return found[0]
	}
	return property{}
}

func (c *component) says(name, value string) bool { return strings.EqualFold(c.get(name).value, value) }

// errorAt names a line, and the event or the zone that it is part of.
func (c *component) errorAt(line int, err error) error {
	for _, name := range []string{"SUMMARY", "UID", "TZID"} {
		if p := c.get(name); p.value != "" {
			return fmt.Errorf("%d: %s %.60q: %w", line, c.noun(), p.value, err)
		}
	}
	return fmt.Errorf("%d: the %s that begins at line %d: %w", line, c.noun(), c.line, err)
}

func (c *component) noun() string {
	switch c.kind {
	case "VEVENT":
		return "event"
	case "VTIMEZONE":
		return "zone"
	}
	return fmt.Sprintf("%.20s", c.kind)
}

// needed is the lines without which a date would be wrong. Others can be malformed, as descriptions often are.
var needed = regexp.MustCompile(`^(?i:BEGIN|END|DTSTART|DTEND|DURATION|RRULE|RDATE|EXDATE|EXRULE|RECURRENCE-ID|STATUS)[:;]`)

// readComponents returns all components in the order in which they begin.
func readComponents(text string) (all []*component, _ error) {
	source := strings.NewReader(text)
	buffered := bufio.NewReader(source)
	stream := ics.NewCalendarStream(buffered) // which uses that buffer as it is
	open := []*component{{}}
	line, counted := 1, 0
	for {
		// The stream's own count leaves out folded and empty lines.
		start := len(text) - len(strings.TrimLeft(text[len(text)-source.Len()-buffered.Buffered():], "\n"))
		content, _, _ := stream.ReadLine() // a string fails only at its end
		if content == nil {
			break
		}
		line += strings.Count(text[counted:start], "\n")
		counted = start

		inner := open[len(open)-1]
		p, err := parseProperty(line, strings.Trim(string(*content), "\ufeff \t"))
		kind := strings.ToUpper(p.value)
		switch {
		case err != nil && needed.MatchString(string(*content)):
			return nil, inner.errorAt(line, fmt.Errorf("%.60q is malformed", *content))
		case p.name == "BEGIN":
			c := &component{kind: kind, line: line}
			inner.children = append(inner.children, c)
			open = append(open, c)
			all = append(all, c)
		case len(open) == 1:
		case p.name == "END" && kind != inner.kind:
			return nil, inner.errorAt(line, fmt.Errorf("END:%.20s does not end it", kind))
		case p.name == "END":
			open = open[:len(open)-1]
		default:
			inner.properties = append(inner.properties, p)
		}
	}
	if len(open) > 1 {
		return nil, open[len(open)-1].errorAt(line, errors.New("the file breaks off inside it"))
	}
	return all, nil
}

// unquotedZone finds a zone such as "(UTC+01:00) Berlin, Rome", which some programs do not put in quotes.
var unquotedZone = regexp.MustCompile(`(?i)^([\w-]+;TZID=)([^";]*)(:\d{8}[^:]*)$`)

func parseProperty(line int, content string) (property, error) {
	parsed, err := ics.ParseProperty(ics.ContentLine(unquotedZone.ReplaceAllString(content, `$1"$2"$3`)))
	if err != nil || parsed == nil {
		return property{}, err
	}
	p := property{line: line, name: strings.ToUpper(parsed.IANAToken), value: strings.TrimSpace(parsed.Value)}
	for name, values := range parsed.ICalParameters {
		switch strings.ToUpper(name) {
		case "TZID":
			p.zone = strings.Join(values, ",")
		case "RANGE":
			p.andFuture = true // RFC 5545 has no other
		}
	}
	return p, nil
}
