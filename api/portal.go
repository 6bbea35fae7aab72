package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"time"

	"github.com/tenure/tenure/internal/base/check"
)

// The operations on the portal, the page on which a tenant manages its own webhooks.
var (
	PortalSettings = read[Nothing, PortalSpec]("portal/settings", "Show the portal's settings")
	PortalPut      = write[PortalSpec, Nothing]("portal/put", "Replace the portal's settings")
	PortalLinks    = write[NewPortalLink, PortalLink]("portal/link", "Make a link that lets one tenant into the portal, once")
)

// DefaultMaxEndpoints is how many webhooks a customer can make, unless [PortalSpec.MaxEndpoints] is set.
const DefaultMaxEndpoints = 20

// PortalSpec is the portal's settings. The zero value works.
type PortalSpec struct {
	Product      string      `json:"product,omitempty" doc:"your product's name, which the portal shows"`
	Colour       string      `json:"colour,omitempty" doc:"its colour, such as #2757c9"`
	URL          string      `json:"url,omitempty" doc:"where customers reach the portal (default: /portal/, without a host)"`
	Origins      []string    `json:"origins,omitempty" as:"origin" doc:"the origins that may show it in a frame, such as https://app.example.com (default: only its own)"`
	MaxEndpoints int         `json:"max_endpoints,omitempty" doc:"how many webhooks a customer can make on a topic, in the portal or with a key (default 20)"`
	EventTypes   []EventType `json:"event_types,omitempty" doc:"the catalogue from which customers choose: a list of objects with a type, a description and an example"`
}

// An EventType is one entry of the catalogue.
type EventType struct {
	Type        string          `json:"type" required:"true" doc:"the type, such as order.paid"`
	Description string          `json:"description,omitempty" doc:"when it is sent"`
	Example     json.RawMessage `json:"example,omitempty" doc:"a payload"`
}

var (
	colourPattern = regexp.MustCompile(`^(#[0-9a-fA-F]{6})?$`)
	// An origin goes into a header, so it has nothing but its three parts.
	originPattern = regexp.MustCompile(`^https?://(\*\.)?[a-zA-Z0-9.-]+(:\d{1,5})?$`)
)

// Validate returns what is wrong with the settings.
func (p PortalSpec) Validate() error {
	data, err := json.Marshal(p)
	errs := []error{
		check.Invalid(err),
		check.Size("the portal's settings", len(data), 256<<10),
		check.OptionalName("Product", p.Product),
		check.Between("MaxEndpoints", p.MaxEndpoints, 0, MaxPage),
		check.Between("the number of Origins", len(p.Origins), 0, 50),
	}
	refuse := func(name, value, rule string) {
		errs = append(errs, check.Invalid(fmt.Errorf("%s has %.100q, and %s", name, value, rule)))
	}
	if !colourPattern.MatchString(p.Colour) {
		refuse("Colour", p.Colour, "must be written as #2757c9")
	}
	if u, err := url.Parse(p.URL); p.URL != "" && (err != nil || !originPattern.MatchString(u.Scheme+"://"+u.Host) || u.RawQuery+u.Fragment != "") {
		refuse("URL", p.URL, "must be an address such as https://app.example.com/portal/")
	}
	for _, origin := range p.Origins {
		if !originPattern.MatchString(origin) {
			refuse("Origins", origin, "each must be a scheme and a host without a path, such as https://app.example.com")
		}
	}
	listed := map[string]bool{}
	for _, t := range p.EventTypes {
		errs = append(errs, check.Name("each type in EventTypes", t.Type))
		if listed[t.Type] {
			refuse("EventTypes", t.Type, "has it twice")
		}
		listed[t.Type] = true
	}
	return errors.Join(errs...)
}

// A NewPortalLink is one to make.
type NewPortalLink struct {
	Tenant  string   `json:"tenant" required:"true" doc:"the customer"`
	Topic   string   `json:"topic" required:"true" doc:"the topic whose events its endpoints get, which must belong to the tenant"`
	Expires Duration `json:"expires,omitempty" doc:"how soon the link must be opened (default 5m, at most 24h)"`
}

// A PortalLink lets in whoever opens it first, for an hour.
type PortalLink struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}
