package manifest

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/base/mask"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/service/field"
)

// A Document is a file for "apply" that is being written.
type Document struct {
	root yaml.Node
}

func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if ambiguous.MatchString(text) || show.Printable(text) != text {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// entryOf has the fields that are not at their default.
func entryOf(fields []*field.Field) *yaml.Node {
	entry := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range fields {
		if f.Get() != "" {
			entry.Content = append(entry.Content, textNode(f.Key), nodeOf(f))
		}
	}
	return entry
}

// Set writes a section that is one entry, unless that is empty.
func (d *Document) Set(section string, fields []*field.Field) {
	if entry := entryOf(fields); entry.Content != nil {
		d.root.Kind = yaml.MappingNode
		d.root.Content = append(d.root.Content, textNode(section), entry)
	}
}

// Add writes an entry of a section that is a list.
func (d *Document) Add(section string, fields []*field.Field) {
	entry := entryOf(fields)
	d.root.Kind = yaml.MappingNode
	for i := 0; i < len(d.root.Content); i += 2 {
		if list := d.root.Content[i+1]; d.root.Content[i].Value == section {
			list.Content = append(list.Content, entry)
			return
		}
	}
	d.root.Content = append(d.root.Content, textNode(section), &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{entry}})
}

func nodeOf(f *field.Field) *yaml.Node {
	text := f.Get()
	switch f.Shape {
	case field.TakesJSON, field.TakesJob:
		return onOneLine(parseJSON(text))
	case field.TakesList:
		list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, item := range f.Items() {
			list.Content = append(list.Content, textNode(item))
		}
		return list
	case field.TakesHeaders:
		headers := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range f.Items() {
			headers.Content = append(headers.Content, textNode(name), textNode(mask.Hidden))
		}
		return headers
	case field.TakesLabels:
		labels := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
		for _, item := range f.Items() {
			name, value, _ := strings.Cut(item, "=")
			labels.Content = append(labels.Content, textNode(name), textNode(value))
		}
		return labels
	case field.TakesText:
		return textNode(text)
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
}

func onOneLine(node *yaml.Node) *yaml.Node {
	if node.Kind != yaml.ScalarNode {
		node.Style = yaml.FlowStyle
	}
	for _, child := range node.Content {
		onOneLine(child)
	}
	return node
}

// Text is the file.
func (d *Document) Text() (string, error) {
	if d.root.Content == nil {
		return "schedules: []\n", nil
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&d.root), encoder.Close())
	return out.String(), err
}
