package nbserver

import (
	"context"
	"encoding/json"
	"io"
	"sync"
)

// An outbox holds a session's messages until they are written, in order. It has
// no bound, because updates are put in while the database is locked, and a
// client that is slow to read must not hold up other writers.
type outbox struct {
	mu       sync.Mutex
	messages []object
	filled   chan struct{} // has a value when there may be messages
}

func newOutbox() *outbox { return &outbox{filled: make(chan struct{}, 1)} }

func (o *outbox) put(message object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.messages = append(o.messages, message)
	select {
	case o.filled <- struct{}{}:
	default:
	}
}

func (o *outbox) take() []object {
	o.mu.Lock()
	defer o.mu.Unlock()
	messages := o.messages
	o.messages = nil
	return messages
}

// drain writes messages as they come, until ctx ends or a write fails.
func (o *outbox) drain(ctx context.Context, w io.Writer) {
	for encoder := json.NewEncoder(w); ; {
		select {
		case <-ctx.Done():
			return
		case <-o.filled:
		}
		for _, message := range o.take() {
			if encoder.Encode(message) != nil {
				return
			}
		}
	}
}
