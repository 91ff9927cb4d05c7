package ovsclient

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/go-faster/jx"
)

// A message is a request, a notification or a reply from the server. Its parts
// are valid JSON that has not been decoded yet.
type message struct {
	method                    string // empty in a reply
	id, params, result, fault []byte
}

// refusal returns the error that a reply carries, or nil.
func (m message) refusal() error {
	if len(m.fault) == 0 || string(m.fault) == "null" {
		return nil
	}
	return fmt.Errorf("the server refused: %.300s", m.fault)
}

const readBuffer = 64 << 10

// A messageReader splits what a server sends into messages.
//
// Nothing announces a message's length, so it looks for the closing brace. A JSON
// decoder could do that, but grows one buffer as it goes, which allocates five
// times the size of a large reply. Joining the parts at the end allocates twice.
type messageReader struct{ in *bufio.Reader }

func newMessageReader(r io.Reader) messageReader {
	return messageReader{bufio.NewReaderSize(r, readBuffer)}
}

func (r messageReader) next() (message, error) {
	var parts [][]byte
	for b := new(braces); ; {
		if _, err := r.in.Peek(1); err != nil {
			return message{}, err
		}
		buffered, _ := r.in.Peek(r.in.Buffered()) // neither this nor Discard has to read
		n, closed, err := b.scan(buffered)
		if err != nil {
			return message{}, err
		}
		_, _ = r.in.Discard(n)
		if closed {
			return parseMessage(bytes.Join(append(parts, buffered[:n]), nil))
		}
		parts = append(parts, bytes.Clone(buffered))
	}
}

// braces is how far a search for the end of a JSON object has come.
type braces struct {
	depth             int
	inString, escaped bool
}

// scan returns how many bytes of data belong to the object, and whether they close it.
func (b *braces) scan(data []byte) (n int, closed bool, _ error) {
	for i, c := range data {
		switch {
		case b.escaped:
			b.escaped = false
		case b.inString:
			b.escaped, b.inString = c == '\\', c != '"'
		case c == '{':
			b.depth++
		case b.depth == 0:
			if !strings.ContainsRune(" \t\r\n", rune(c)) {
				return 0, false, fmt.Errorf("a message begins with %q", c)
			}
		case c == '"':
			b.inString = true
		case c == '}':
			if b.depth--; b.depth == 0 {
				return i + 1, true, nil
			}
		}
	}
	return len(data), false, nil
}

// parseMessage checks that data is JSON, and returns parts of it without copying them.
func parseMessage(data []byte) (m message, _ error) {
	err := jx.DecodeBytes(data).ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "method":
			m.method, err = d.Str()
		case "id":
			m.id, err = d.Raw()
		case "params":
			m.params, err = d.Raw()
		case "result":
			m.result, err = d.Raw()
		case "error":
			m.fault, err = d.Raw()
		default:
			err = d.Skip()
		}
		return err
	})
	return m, err
}
