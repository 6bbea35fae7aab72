package check

import "fmt"

// MaxDepth is how deeply the JSON of a job may nest its arrays and objects.
const MaxDepth = 1000

// Depth refuses JSON that is nested more than limit deep.
func Depth(field string, data []byte, limit int) error {
	if len(data) <= limit {
		return nil
	}
	depth := DepthOf(data)
	if depth <= limit {
		return nil
	}
	return fmt.Errorf("%s is %w: it is nested %d deep, and the limit is %d", field, ErrTooLarge, depth, limit)
}

// DepthOf is how deeply JSON nests its arrays and objects.
func DepthOf(data []byte) (deepest int) {
	depth := 0
	inString := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}
