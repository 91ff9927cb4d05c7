package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// visible reports whether a terminal shows r, rather than obeys or hides it.
// That rules out C0 and C1 controls, bidi controls and line separators.
func visible(r rune) bool { return unicode.IsGraphic(r) }

// safe returns text as one line that a terminal can only display. Whatever is
// not visible is written as in a Go string, such as \x1b.
func safe(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; visible(r) && utf8.ValidString(char) {
			b.WriteString(char)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(char), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// writeJSON writes v indented. A terminal can only display it, and a parser
// still reads every string exactly.
func writeJSON(w io.Writer, v any) error {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	out := bufio.NewWriter(w) // It remembers an error until Flush.
	for _, r := range plain.String() {
		if visible(r) || r == '\n' { // the encoder has escaped the newlines in strings
			_, _ = out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return out.Flush()
}

// shellQuote returns word as a shell reads it back, on one visible line.
func shellQuote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@"
	switch {
	case word != "" && word[0] != '=' && strings.Trim(word, plain) == "": // zsh expands =word
		return word
	case safe(word) == word:
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var b strings.Builder
	for _, c := range []byte(word) {
		if strings.IndexByte(plain, c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, `\%03o`, c)
		}
	}
	return "$'" + b.String() + "'"
}
