package restapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
)

// answer is a reply of Neutron's that the proxy may edit.
type answer struct {
	*http.Response
	// body is the JSON object of a successful reply. For any other it is nil, and Response.Body is still unread.
	body members
}

// ask sends a request to Neutron.
func (p *Proxy) ask(r *http.Request) (answer, error) {
	r = r.Clone(r.Context())
	r.Header.Del("Accept-Encoding") // so that the reply is plain JSON
	response, err := p.cfg.Transport.RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		return answer{Response: response}, err
	}
	defer response.Body.Close()
	a := answer{Response: response}
	data, err := io.ReadAll(response.Body) // to its end, so that the connection is used again
	if err == nil {
		err = json.Unmarshal(data, &a.body)
	}
	if err != nil || a.body == nil {
		return answer{}, fmt.Errorf("its reply is not a JSON object: %w", err)
	}
	return a, nil
}

// encode returns JSON for values that came from JSON, or are plain, and so cannot fail.
func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

// text returns a member that is a string, or "".
func (m members) text(name string) (s string) {
	_ = json.Unmarshal(m[name], &s)
	return s
}

// subnet returns the member "subnet" if it is an object, or nil.
func (m members) subnet() (s members) {
	_ = json.Unmarshal(m["subnet"], &s)
	return s
}

// objects returns a member that is a list of objects, or nil.
func (m members) objects(name string) (list []members) {
	_ = json.Unmarshal(m[name], &list)
	return list
}

// reply returns the answer as it is now.
func (a answer) reply() *http.Response {
	if a.body == nil {
		return a.Response
	}
	return a.instead(a.StatusCode, encode(a.body))
}

// buffered returns a reply that failed with its body in memory, so that it outlasts the request's context.
func (a answer) buffered() (*http.Response, error) {
	defer a.Body.Close()
	data, err := io.ReadAll(a.Body)
	if err != nil {
		return nil, err
	}
	a.Body = io.NopCloser(bytes.NewReader(data))
	return a.Response, nil
}

// instead returns another reply with this one's headers, which hold Neutron's request ID.
func (a answer) instead(status int, body []byte) *http.Response {
	a.Body.Close()
	a.StatusCode, a.Status, a.Body, a.ContentLength = status, "", io.NopCloser(bytes.NewReader(body)), int64(len(body))
	a.Header.Del("Content-Encoding")
	a.Header.Set("Content-Type", "application/json")
	a.Header.Set("Content-Length", strconv.Itoa(len(body)))
	return a.Response
}

// refuse returns an error of ours in place of an answer.
func (p *Proxy) refuse(r *http.Request, a answer, err error) *http.Response {
	e, hidden := classify(err)
	if hidden {
		p.cfg.Logger.ErrorContext(r.Context(), "request failed", "method", r.Method, "error", err)
	}
	maps.Copy(a.Header, e.header)
	return a.instead(e.status, encode(object{"NeutronError": object{"type": e.kind, "message": e.message, "detail": ""}}))
}
