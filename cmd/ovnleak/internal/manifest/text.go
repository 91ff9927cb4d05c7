package manifest

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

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
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	if jsonStart.MatchString(text) {
		text = jsonAsYAML(text)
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
			return nil, syntaxError(text, err)
		case isNull(doc.Content[0]): // a stray ---
		case root != nil:
			return nil, bad(doc.Line, "keep one document in a file", "a second document starts here")
		default:
			root = doc.Content[0]
		}
	}
}

// decodeText returns a file as UTF-8 with Unix line ends and no byte order mark.
func decodeText(data []byte) (string, error) {
	text := string(data)
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data)%2 == 0 && len(data) > 0 && order.Uint16(data) == 0xFEFF {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			text = string(utf16.Decode(units))
		}
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, "\uFEFF"))
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unprintable) {
			return "", bad(number, "save the file as UTF-8", "it has a control character, or bytes that are not UTF-8")
		}
	}
	return text, nil
}

func unprintable(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }

var (
	jsonStart = regexp.MustCompile(`^\s*(\{|//|/\*)`)
	// Strings and # comments are matched so that nothing inside them is.
	jsonToken = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|#.*|//.*|/\*(?s:.*?)\*/|\t`)
)

// jsonAsYAML blanks the tabs and comments that editors allow in JSON. What is
// left is YAML, on the same lines.
func jsonAsYAML(text string) string {
	return jsonToken.ReplaceAllStringFunc(text, func(token string) string {
		if token[0] != '"' {
			return " " + strings.Repeat("\n", strings.Count(token, "\n"))
		}
		var s string
		if strings.Contains(token, `\`) && json.Unmarshal([]byte(token), &s) == nil {
			return strconv.QuoteToASCII(s) // YAML has no surrogate pairs
		}
		return token
	})
}

var (
	yamlError     = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

func syntaxError(text string, err error) error {
	line, problem := 1, err.Error() // the library gives no number for the first line
	if m := yamlError.FindStringSubmatch(problem); m != nil {
		problem = m[2]
		if n, err := strconv.Atoi(m[1]); err == nil {
			line = n
		}
	}
	if m := unknownAnchor.FindStringSubmatch(problem); m != nil {
		before, _, _ := strings.Cut(text, "*"+m[1])
		line += strings.Count(before, "\n")
	}
	// The library may blame the line after the one at fault, and does not say
	// which character it dislikes.
	lines := strings.SplitN(text, "\n", line+1)
	for i := max(0, line-2); i < min(line, len(lines)); i++ {
		switch content := strings.TrimLeft(lines[i], " "); {
		case strings.HasPrefix(content, "\t"):
			return bad(i+1, "indent with spaces", "it is indented with a tab, which YAML forbids")
		case strings.HasPrefix(content, "```"):
			return bad(i+1, "delete that line", "it is a Markdown code fence")
		case strings.Contains(content, "\u00A0"):
			return bad(i+1, "type a plain space there", "it has a no-break space")
		}
	}
	return bad(line, "check the quotes, brackets and indentation from there on, and that the file is whole",
		"this is not YAML or JSON: %.200s", problem)
}
