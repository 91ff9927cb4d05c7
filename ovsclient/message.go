package ovsclient

import (
	"bytes"
	"fmt"
	"io"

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
type messageReader struct{ d *jx.Decoder }

func newMessageReader(r io.Reader) messageReader { return messageReader{jx.Decode(r, readBuffer)} }

func (r messageReader) next() (m message, _ error) {
	err := r.d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "method":
			m.method, err = d.Str()
		case "id":
			m.id, err = r.raw()
		case "params":
			m.params, err = r.raw()
		case "result":
			m.result, err = r.raw()
		case "error":
			m.fault, err = r.raw()
		default:
			err = d.Skip()
		}
		return err
	})
	return m, err
}

// raw returns the next value in memory of its own. A value that is too large
// for the decoder's buffer has that already, and is not copied again.
func (r messageReader) raw() ([]byte, error) {
	raw, err := r.d.Raw()
	if len(raw) > readBuffer {
		return raw, err
	}
	return bytes.Clone(raw), err
}
