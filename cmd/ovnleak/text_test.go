package main

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func obeyed(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`plain "text" \ é 网络`:      `plain "text" \ é 网络`,
		"\x1b[2J\r\n\t":            `\x1b[2J\r\n\t`,
		"\u009b\u202e\u2066\u2028": `\u009b\u202e\u2066\u2028`,
		"a\x9bb\ufffd":             `a\x9bb` + "\ufffd",
	} {
		assert.Equal(t, want, safe(text))
	}
}

func TestNoOutputHoldsAControl(t *testing.T) {
	runes := rapid.OneOf(rapid.Rune(), rapid.RuneFrom(nil, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp))
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(runes).Draw(t, "text")
		shown := safe(text + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		require.True(t, utf8.ValidString(shown))
		require.False(t, strings.ContainsFunc(shown, obeyed))

		var out strings.Builder
		require.NoError(t, writeJSON(&out, text))
		require.False(t, strings.ContainsFunc(strings.TrimSuffix(out.String(), "\n"), obeyed))
		var back string
		require.NoError(t, json.Unmarshal([]byte(out.String()), &back))
		require.Equal(t, text, back)
	})
}
