package manifest

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// The YAML library builds a whole document before anything can be checked, at about
// 200 bytes a value, and "[a,a,a" has a value in every two bytes. So the size of a
// file is no useful bound on memory. This file bounds the values without parsing.

// maxMarks is the most punctuation that a file may have. An export has 6 to 15 marks
// for each leak, and one of [MaxSize] with Neutron's IDs has under 650,000.
const maxMarks = 700_000

// A %TAG directive defines a prefix of any length, which the library copies for
// every value that uses it. These are all the characters that end a line in YAML.
var tagDirective = regexp.MustCompile(`(^|[\n\r\x{85}\x{2028}\x{2029}\x{FEFF}])%TAG`)

// checkCost refuses text that could take much memory to parse.
func checkCost(text string) error {
	switch {
	case len(text) > 2*MaxSize: // Rewriting JSON can make it four times as long.
		return bad(0, tooLargeRemedy, "the file has too many characters that need escapes")
	case !utf8.ValidString(text): // The library might take it for UTF-16, and see other marks.
		return syntaxError("it has an invalid UTF-8 octet")
	case strings.Contains(text, "%TAG") && tagDirective.MatchString(text):
		return bad(0, "remove it", "the file has a %%TAG directive")
	case countMarks(text) > maxMarks:
		return bad(0, tooLargeRemedy, "the file has too many values and comments")
	}
	return nil
}

// countMarks counts the characters that can start a value or a comment. The library
// makes at most two values for each: a key and its value, which may be implied.
// Characters inside quotes are counted too, which only errs on the safe side.
func countMarks(text string) (marks int) {
	for i := range len(text) {
		switch text[i] {
		case ',', '[', '{', '?', '#', '&', '*':
			marks++
		case '-', ':':
			if !insideWord(text, i) {
				marks++
			}
		}
	}
	return marks
}

// insideWord reports whether the hyphen or colon at i is like those of a UUID or an
// IPv6 address, which mean nothing to YAML.
func insideWord(text string, i int) bool {
	if i == 0 || i == len(text)-1 {
		return false
	}
	afterDigit := strings.IndexByte("0123456789abcdefABCDEF:", text[i-1]) >= 0
	beforeVisible := text[i+1] > ' ' && text[i+1] < utf8.RuneSelf
	return afterDigit && beforeVisible
}
