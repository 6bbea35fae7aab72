package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/payload"
	"github.com/tenure/tenure/internal/service/field"
	"github.com/tenure/tenure/scheduler"
)

// A Manifest is a file that has been read and checked.
type Manifest struct {
	Path      string
	Queues    []Entry[api.QueueSpec]
	Tenants   []Entry[api.TenantSpec]
	Topics    []Entry[api.TopicSpec]
	Webhooks  []Entry[api.WebhookSpec]
	Calendars []Entry[api.CalendarSpec]
	Schedules []Entry[api.ScheduleSpec]
	Portal    []Entry[api.PortalSpec] // one at most
}

// An Entry is one thing in it.
type Entry[T any] struct {
	Spec T
	Line int
	// Zeros is the keys that it sets to zero, and does not just leave out.
	Zeros []string
}

// A parser gathers all that is wrong with a file, so that one run shows it.
type parser struct {
	path      string
	errs      []error
	budget    int            // of bytes, since aliases can multiply them
	exhausted bool           // the budget is spent, so what follows is not the file's fault
	seen      map[string]int // the line of each thing
}

const (
	maxErrors = 50
	// MaxBytes bounds a file.
	MaxBytes = 16 << 20
	// maxValues bounds what parsing costs, which is a few hundred bytes for each.
	maxValues = 1_000_000
	// maxJSON is the library's limit on a job's arguments.
	maxJSON = payload.MaxSize
	// maxExpanded bounds the file once its aliases are expanded. Each value counts for its
	// text and valueBytes.
	maxExpanded = 32 << 20
	valueBytes  = 16
)

func (p *parser) fail(line int, err error) {
	for cause := range strings.Lines(err.Error()) {
		if len(p.errs) < maxErrors && !p.exhausted {
			p.errs = append(p.errs, fmt.Errorf("%s:%d: %s", p.path, line, strings.TrimSpace(cause)))
		}
	}
}

// Parse checks a file as a whole. Its error names each line that is wrong.
func Parse(path, text string) (Manifest, error) {
	m := Manifest{Path: path}
	if err := check.Size(path, len(text), MaxBytes); err != nil {
		return m, err
	}
	text = textfile.UnixLines(text)
	if strings.Count(text, ",")+strings.Count(text, "\n")+strings.Count(text, "[") > maxValues {
		return m, fmt.Errorf("%s is too large: it has more than %d lines, commas and brackets; split it", path, maxValues)
	}
	documents, err := parseDocuments(text)
	if err != nil {
		return m, fmt.Errorf("%s: %w", path, err)
	}
	p := &parser{path: path, budget: maxExpanded, seen: map[string]int{}}
	for _, document := range documents {
		for _, section := range p.pairs(document, "the file") {
			switch section.key.Value {
			case "queues":
				m.Queues = append(m.Queues, entries(p, section, func(q api.QueueSpec) (string, error) {
					return fmt.Sprintf("queue %q", q.Name), errors.Join(check.Name("name", q.Name), q.Config().Validate())
				})...)
			case "tenants":
				m.Tenants = append(m.Tenants, entries(p, section, func(t api.TenantSpec) (string, error) {
					name := fmt.Sprintf("tenant %q in queue %q", t.Name, cmp.Or(t.Queue, scheduler.DefaultQueue))
					return name, errors.Join(check.Name("name", t.Name), t.Config().Validate())
				})...)
			case "topics":
				m.Topics = append(m.Topics, entries(p, section, func(t api.TopicSpec) (string, error) {
					return fmt.Sprintf("topic %q", t.Name), errors.Join(check.Name("name", t.Name), t.Config().Validate())
				})...)
			case "webhooks":
				m.Webhooks = append(m.Webhooks, entries(p, section, func(w api.WebhookSpec) (string, error) {
					return fmt.Sprintf("webhook %q", w.Name), w.Spec().Validate()
				})...)
			case "calendars":
				m.Calendars = append(m.Calendars, entries(p, section, func(c api.CalendarSpec) (string, error) {
					_, err := c.Calendar()
					return fmt.Sprintf("calendar %q in queue %q", c.Name, cmp.Or(c.Queue, scheduler.DefaultQueue)), errors.Join(check.Name("name", c.Name), err)
				})...)
			case "schedules":
				m.Schedules = append(m.Schedules, entries(p, section, func(s api.ScheduleSpec) (string, error) {
					return fmt.Sprintf("schedule %q in queue %q", s.Name, cmp.Or(s.Queue, scheduler.DefaultQueue)), s.Schedule().Validate()
				})...)
			case "portal":
				section.value = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{section.value}}
				m.Portal = append(m.Portal, entries(p, section, func(s api.PortalSpec) (string, error) { return "the portal", s.Validate() })...)
			default:
				p.unknown(section.key, []string{"queues", "tenants", "topics", "webhooks", "calendars", "schedules", "portal"})
			}
		}
	}
	if len(p.errs) == 0 && len(documents) == 0 {
		return m, fmt.Errorf("%s is empty", path)
	}
	return m, errors.Join(p.errs...)
}

func (p *parser) unknown(key *yaml.Node, known []string) {
	p.fail(key.Line, fmt.Errorf("unknown key %.40q: the keys here are %s", key.Value, strings.Join(known, ", ")))
}

// entries reads a section. judge names a thing, and checks it as a whole.
func entries[T any](p *parser, section pair, judge func(T) (string, error)) (all []Entry[T]) {
	if !isNull(section.value) && section.value.Kind != yaml.SequenceNode {
		p.fail(section.key.Line, fmt.Errorf("%s must be a list, each item starting with \"- name:\"", section.key.Value))
		return nil
	}
	for _, item := range section.value.Content {
		if p.exhausted {
			break // that has been reported
		}
		e := Entry[T]{Line: item.Line}
		before := len(p.errs)
		fields := field.Of(&e.Spec)
		for _, setting := range p.pairs(item, "an item of "+section.key.Value) {
			p.set(fields, setting)
			if f := field.Find(fields, setting.key.Value); f != nil && f.Get() == "" {
				e.Zeros = append(e.Zeros, f.Key)
			}
		}
		if len(p.errs) > before {
			continue
		}
		name, err := judge(e.Spec)
		if first, twice := p.seen[name]; twice && err == nil {
			err = fmt.Errorf("it is also on line %d", first)
		}
		p.seen[name] = e.Line
		all = append(all, e)
		if err != nil {
			text := field.Rename(check.Invalid(err), reflect.TypeFor[T](), "").Message
			p.fail(e.Line, errors.New(name+": "+strings.ReplaceAll(text, "\n", "\n"+name+": ")))
		}
	}
	return all
}

func (p *parser) set(fields []*field.Field, setting pair) {
	key := setting.key
	node := setting.value
	f := field.Find(fields, key.Value)
	if f == nil {
		p.fail(key.Line, field.Unknown(key.Value, key.Value, fields))
		return
	}
	set := func(node *yaml.Node, prefix string) {
		value, err := scalarText(node)
		if err == nil {
			err = f.Set(prefix + value)
		}
		if err != nil {
			p.fail(node.Line, fmt.Errorf("%s: %w", f.Key, err))
		}
	}
	switch {
	case f.Shape == field.TakesJSON, f.Shape == field.TakesJob:
		var out strings.Builder
		reported := len(p.errs)
		p.writeJSON(&out, node, 0)
		if err := f.Set(out.String()); err != nil && len(p.errs) == reported {
			p.fail(node.Line, fmt.Errorf("%s: %w", f.Key, err))
		}
	case f.Shape == field.TakesHeaders:
		for _, header := range p.pairs(node, f.Key) {
			set(header.value, header.key.Value+":")
		}
	case f.Shape == field.TakesLabels && node.Kind == yaml.MappingNode:
		for _, one := range p.pairs(node, f.Key) {
			set(one.value, one.key.Value+"=")
		}
	case (f.Shape == field.TakesList || f.Shape == field.TakesLabels) && node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			set(p.resolve(item), "")
		}
	case f.Shape == field.TakesList:
		p.fail(node.Line, fmt.Errorf("%s must be a list, such as [a, b]", f.Key))
	default:
		set(node, "")
	}
}
