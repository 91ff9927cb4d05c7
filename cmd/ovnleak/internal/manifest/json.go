package manifest

import (
	"encoding/json"
	"strconv"
	"strings"
	"text/scanner"
	"unicode/utf8"
)

// The YAML library reads JSON too, apart from // and /* */ comments, some tabs,
// and escaped surrogate pairs. This file rewrites those.
//
// A parser of JSON with comments cannot do that job, because a file may also use
// what only YAML allows: # comments, bare keys and single quotes. Go's own scanner
// can, since Go has the same comments and double quotes, and it checks no grammar.

// isJSON reports whether text opens with a brace or with a JSON comment. In any
// other file, // and /* are ordinary characters.
func isJSON(text string) bool {
	text = strings.TrimLeft(text, "\uFEFF \t\r\n")
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "//") || strings.HasPrefix(text, "/*")
}

// jsonAsYAML returns YAML that has the same values on the same lines.
func jsonAsYAML(text string) string {
	var s scanner.Scanner
	s.Init(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)))
	s.Mode, s.Whitespace = scanner.ScanStrings|scanner.ScanComments, 0
	s.Error = func(*scanner.Scanner, string) {} // The YAML library is the judge of syntax.

	var out strings.Builder
	for kind := s.Scan(); kind != scanner.EOF; kind = s.Scan() {
		token := s.TokenText()
		unclosed := strings.HasPrefix(token, "/*") && !strings.HasSuffix(token[2:], "*/")
		switch {
		case kind == '#':
			for s.Peek() != '\n' && s.Peek() != scanner.EOF {
				s.Next()
			}
			token = " "
		case kind == '\t', kind == scanner.Comment && !unclosed:
			token = " " + strings.Repeat("\n", strings.Count(token, "\n"))
		case kind == scanner.String && strings.Contains(token, `\`) && utf8.ValidString(token):
			var value string
			if json.Unmarshal([]byte(token), &value) == nil {
				token = strconv.QuoteToASCII(value)
			}
		}
		out.WriteString(token)
	}
	return out.String()
}
