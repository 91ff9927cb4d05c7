package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const maxTokenFile = 4 << 10

// ReadToken returns the token in a file, without a byte order mark or the space
// around it. No error shows the file's content.
func ReadToken(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("token file: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxTokenFile+1))
	if err != nil {
		return "", fmt.Errorf("token file: %w", err)
	}
	token, err := parseToken(string(data))
	if err != nil {
		return "", fmt.Errorf("token file %q %w; put one line in it, such as the output of `openssl rand -hex 32`", path, err)
	}
	return token, nil
}

func parseToken(text string) (string, error) {
	token := strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	switch {
	case len(text) > maxTokenFile:
		return "", errors.New("is over 4 KiB")
	case token == "":
		return "", errors.New("is empty")
	case strings.ContainsAny(token, "\r\n"):
		return "", errors.New("has several lines")
	case strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", errors.New("is not printable ASCII, as an HTTP header must be")
	}
	return token, nil
}
