package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/base/check"
	"github.com/tenure/tenure/internal/base/show"
	"github.com/tenure/tenure/internal/base/textfile"
	"github.com/tenure/tenure/internal/service/field"
)

// maxMerges is how deeply mappings may merge one another.
const maxMerges = 100

// parseDocuments returns the root of each document that is not empty.
func parseDocuments(text string) (roots []*yaml.Node, err error) {
	if json.Valid([]byte(text)) {
		// Not all JSON is YAML: tabs, and some escapes, are not.
		return []*yaml.Node{parseJSON(text)}, nil
	}
	if start := strings.TrimSpace(text); strings.HasPrefix(start, "//") || strings.HasPrefix(start, "```") {
		return nil, fmt.Errorf("it starts with %.3s, which is neither YAML nor JSON", start)
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil && strings.HasPrefix(strings.TrimSpace(text), "{"):
			return nil, textfile.CheckJSON(text)
		case err != nil:
			return nil, explain(err, text)
		case len(document.Content) > 0 && !isNull(document.Content[0]):
			roots = append(roots, document.Content[0])
		}
	}
}

// explain adds the likely cause to a syntax error.
func explain(err error, text string) error {
	hint := `indent with spaces, and quote a value that starts with * or @, or contains ": "`
	if before, _, found := strings.Cut(text, "\u00a0"); found {
		hint = fmt.Sprintf("line %d has a no-break space", strings.Count(before, "\n")+1)
	}
	return fmt.Errorf("%s (%s)", strings.TrimPrefix(err.Error(), "yaml: "), hint)
}

// A jsonReader makes YAML's nodes, with their lines, of text that is valid JSON.
type jsonReader struct {
	text    string
	decoder *json.Decoder
	offset  int64
	line    int
}

func parseJSON(text string) *yaml.Node {
	reader := &jsonReader{text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	reader.decoder.UseNumber()
	return reader.node()
}

func (r *jsonReader) node() *yaml.Node {
	token, _ := r.decoder.Token()
	r.line += strings.Count(r.text[r.offset:r.decoder.InputOffset()], "\n")
	r.offset = r.decoder.InputOffset()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line, Value: fmt.Sprint(token)}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		node.Style = yaml.DoubleQuotedStyle
	case json.Delim:
		node.Kind = yaml.SequenceNode
		node.Value = ""
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
		for r.decoder.More() {
			node.Content = append(node.Content, r.node())
		}
		_, _ = r.decoder.Token() // the closing bracket
	}
	return node
}

func isPlain(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Style == 0 }

func isNull(node *yaml.Node) bool {
	return isPlain(node) && slices.Contains([]string{"", "~", "null", "Null", "NULL"}, node.Value)
}

// scalarText is a value as it was written, so that a name such as 007 or no stays
// what it looks like.
func scalarText(node *yaml.Node) (string, error) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("it takes one value, not a list or a mapping")
	case isNull(node):
		return "", errors.New("it has no value: give one, or leave the key out (a # after a space starts a comment)")
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		return "", fmt.Errorf("the tag %.40q is not supported", node.Tag)
	}
	return node.Value, nil
}

// resolve follows an alias. Past the budget, everything is null.
func (p *parser) resolve(node *yaml.Node) *yaml.Node {
	target := cmp.Or(node.Alias, node)
	if p.budget > 0 {
		p.budget -= valueBytes + len(target.Value)
		if p.budget <= 0 {
			p.fail(node.Line, fmt.Errorf("the file is too large once its aliases are expanded: the limit is %d MiB", maxExpanded>>20))
			p.exhausted = true
		}
	}
	if p.budget <= 0 {
		return &yaml.Node{Kind: yaml.ScalarNode, Line: node.Line}
	}
	return target
}

type pair struct{ key, value *yaml.Node }

// pairs returns those of a mapping in order, and then those that it merges with "<<".
func (p *parser) pairs(node *yaml.Node, what string) []pair { return p.mergedPairs(node, what, 0) }

func (p *parser) mergedPairs(node *yaml.Node, what string, depth int) (all []pair) {
	node = p.resolve(node)
	if node.Kind != yaml.MappingNode || depth > maxMerges {
		p.fail(node.Line, fmt.Errorf("%s must be a mapping, with lines of \"key: value\"", what))
		return nil
	}
	var merged []pair
	lines := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := p.resolve(node.Content[i])
		value := p.resolve(node.Content[i+1])
		switch first, twice := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			p.fail(key.Line, errors.New("a key must be one value"))
		case twice:
			p.fail(key.Line, fmt.Errorf("key %.40q is also on line %d", key.Value, first))
		case isPlain(key) && key.Value == "<<":
			merged = append(merged, p.mergedPairs(value, "what << merges", depth+1)...)
		default:
			lines[key.Value] = key.Line
			all = append(all, pair{key: key, value: value})
		}
	}
	return append(all, slices.DeleteFunc(merged, func(m pair) bool { return lines[m.key.Value] != 0 })...)
}

// ambiguous is the unquoted values that one YAML reader takes for text and another
// does not, or that JSON cannot hold.
var ambiguous = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|[-+]?\.(inf|nan)|[-+]?0[xob][\da-f_]+|[-+]?[\d_]*\d[\d_]*(:[0-5]?\d)*(\.[\d_]*)?(e[-+]?\d+)?|[-+]?\.\d+)$`)

func (p *parser) writeJSON(out *strings.Builder, node *yaml.Node, depth int) {
	quote := func(text string) {
		quoted, _ := show.JSON(text, "") // any string can be written
		out.Write(bytes.TrimSpace(quoted))
	}
	node = p.resolve(node)
	switch {
	case depth >= check.MaxDepth && node.Kind != yaml.ScalarNode, out.Len() > maxJSON:
		p.fail(node.Line, fmt.Errorf("the value has over %d MiB, is nested over %d deep, or contains itself", maxJSON>>20, check.MaxDepth))
		p.budget = 0
		p.exhausted = true
	case node.Kind == yaml.MappingNode:
		out.WriteByte('{')
		for i, member := range p.pairs(node, "") {
			out.WriteString(","[:min(i, 1)])
			quote(member.key.Value)
			out.WriteByte(':')
			p.writeJSON(out, member.value, depth+1)
		}
		out.WriteByte('}')
	case node.Kind == yaml.SequenceNode:
		out.WriteByte('[')
		for i, item := range node.Content {
			out.WriteString(","[:min(i, 1)])
			p.writeJSON(out, item, depth+1)
		}
		out.WriteByte(']')
	case isNull(node):
		out.WriteString("null")
	case isPlain(node) && (field.PlainNumber.MatchString(node.Value) || node.ShortTag() == "!!bool"):
		out.WriteString(strings.ToLower(node.Value))
	case isPlain(node) && ambiguous.MatchString(node.Value):
		p.fail(node.Line, fmt.Errorf("%.40s is ambiguous: quote it if it is text, or else write true, false or plain digits", node.Value))
	default:
		text, err := scalarText(node)
		quote(text)
		if err != nil {
			p.fail(node.Line, err)
		}
	}
}
