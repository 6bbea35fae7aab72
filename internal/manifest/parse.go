package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/scheduler"
)

// A Manifest is a file that has been read and checked.
type Manifest struct {
	path      string
	queues    []entry[wire.QueueSpec]
	tenants   []entry[wire.TenantSpec]
	topics    []entry[wire.TopicSpec]
	webhooks  []entry[wire.WebhookSpec]
	calendars []entry[wire.CalendarSpec]
	schedules []entry[wire.ScheduleSpec]
}

// An entry is one thing in it.
type entry[T any] struct {
	spec T
	line int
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
	maxErrors   = 50
	maxManifest = 16 << 20
	// maxValues bounds what parsing costs, which is a few hundred bytes for each.
	maxValues = 1_000_000
	// maxJSON is the library's limit on a job's arguments.
	maxJSON = 512 << 10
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

// Read reads and checks a file, or standard input for "-". Its error names each line that is wrong.
func Read(path string) (Manifest, error) {
	text, err := textfile.Read(path, maxManifest)
	if err != nil {
		return Manifest{}, err
	}
	return parse(path, text)
}

func parse(path, text string) (Manifest, error) {
	m := Manifest{path: path}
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
				m.queues = append(m.queues, entries(p, section, QueueFields, func(q wire.QueueSpec) (string, error) {
					return fmt.Sprintf("queue %q", q.Name), errors.Join(check.Name("name", q.Name), q.Config().Validate())
				})...)
			case "tenants":
				m.tenants = append(m.tenants, entries(p, section, TenantFields, func(t wire.TenantSpec) (string, error) {
					name := fmt.Sprintf("tenant %q in queue %q", t.Name, cmp.Or(t.Queue, scheduler.DefaultQueue))
					return name, errors.Join(check.Name("name", t.Name), t.Config().Validate())
				})...)
			case "topics":
				m.topics = append(m.topics, entries(p, section, TopicFields, func(t wire.TopicSpec) (string, error) {
					return fmt.Sprintf("topic %q", t.Name), errors.Join(check.Name("name", t.Name), t.Config().Validate())
				})...)
			case "webhooks":
				m.webhooks = append(m.webhooks, entries(p, section, WebhookFields, func(w wire.WebhookSpec) (string, error) {
					return fmt.Sprintf("webhook %q", w.Name), w.Spec().Validate()
				})...)
			case "calendars":
				m.calendars = append(m.calendars, entries(p, section, CalendarFields, func(c wire.CalendarSpec) (string, error) {
					_, err := c.Calendar()
					return fmt.Sprintf("calendar %q in queue %q", c.Name, cmp.Or(c.Queue, scheduler.DefaultQueue)), errors.Join(check.Name("name", c.Name), err)
				})...)
			case "schedules":
				m.schedules = append(m.schedules, entries(p, section, ScheduleFields, func(s wire.ScheduleSpec) (string, error) {
					return fmt.Sprintf("schedule %q in queue %q", s.Name, cmp.Or(s.Queue, scheduler.DefaultQueue)), s.Schedule().Validate()
				})...)
			default:
				p.unknown(section.key, []string{"queues", "tenants", "topics", "webhooks", "calendars", "schedules"})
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
func entries[T any](p *parser, section pair, fieldsOf func(*T) []Field, judge func(T) (string, error)) (all []entry[T]) {
	if !isNull(section.value) && section.value.Kind != yaml.SequenceNode {
		p.fail(section.key.Line, fmt.Errorf("%s must be a list, each item starting with \"- name:\"", section.key.Value))
		return nil
	}
	for _, item := range section.value.Content {
		if p.exhausted {
			break // that has been reported
		}
		e := entry[T]{line: item.Line}
		before := len(p.errs)
		fields := fieldsOf(&e.spec)
		for _, setting := range p.pairs(item, "an item of "+section.key.Value) {
			p.set(fields, setting)
		}
		if len(p.errs) > before {
			continue
		}
		name, err := judge(e.spec)
		if first, twice := p.seen[name]; twice && err == nil {
			err = fmt.Errorf("it is also on line %d", first)
		}
		p.seen[name] = e.line
		all = append(all, e)
		if err != nil {
			p.fail(e.line, errors.New(name+": "+strings.ReplaceAll(err.Error(), "\n", "\n"+name+": ")))
		}
	}
	return all
}

func (p *parser) set(fields []Field, setting pair) {
	key := setting.key
	node := setting.value
	i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == key.Value })
	if i < 0 {
		var known []string
		for _, f := range fields {
			known = append(known, f.Key)
		}
		p.unknown(key, known)
		return
	}
	f := fields[i]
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
	case f.Shape == TakesJSON, f.Shape == TakesJob:
		var out strings.Builder
		reported := len(p.errs)
		p.writeJSON(&out, node, 0)
		if err := f.Set(out.String()); err != nil && len(p.errs) == reported {
			p.fail(node.Line, fmt.Errorf("%s: %w", f.Key, err))
		}
	case f.Shape == TakesHeaders:
		for _, header := range p.pairs(node, f.Key) {
			set(header.value, header.key.Value+":")
		}
	case f.Shape == TakesList && node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			set(p.resolve(item), "")
		}
	case f.Shape == TakesList:
		p.fail(node.Line, fmt.Errorf("%s must be a list, such as [a, b]", f.Key))
	default:
		set(node, "")
	}
}
