package manifest

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ovnleak/ovnleak/leak"
)

// bad is the refusal of a file for what is on a line, or with line 0 as a whole.
func bad(line int, remedy, format string, args ...any) error {
	return atLine(line, &leak.Error{Cause: leak.ErrBadInput, Problem: fmt.Sprintf(format, args...), Remedy: remedy})
}

func atLine(line int, err error) error {
	if err == nil || line == 0 {
		return err
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// parse returns the root of a file's one document. Aliases are not expanded.
func parse(data []byte) (*yaml.Node, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, syntaxError(err.Error())
	}
	text := string(data)
	if isJSON(text) {
		text = jsonAsYAML(text)
	}
	if err := checkCost(text); err != nil {
		return nil, err
	}
	var root *yaml.Node
	for dec := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		switch err := dec.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, bad(0, "give what `ovnleak export` writes", "the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err.Error())
		case isNull(doc.Content[0]): // a stray ---
		case root != nil:
			return nil, bad(doc.Line, "keep one document in a file", "a second document starts here")
		default:
			root = doc.Content[0]
		}
	}
}

// syntaxError refuses a file that does not parse. The library's detail names the line if it knows one.
func syntaxError(detail string) error {
	return bad(0, "look for a tab, a no-break space, a code fence or an unclosed quote or bracket, and check that the file is whole and in UTF-8",
		"this is not YAML or JSON: %.200s", detail)
}
