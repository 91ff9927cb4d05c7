package restapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
)

// An Authorizer returns nil to let a request through, and otherwise an error
// that matches [ErrUnauthenticated] or [ErrForbidden]. Any other error means
// that it could not decide, and the request gets a 503.
//
// A leak changes a routing domain that all projects share, so only
// administrators should pass. For a finer policy, r.Method says what is asked,
// and r.PathValue("id") of which subnet.
type Authorizer func(r *http.Request) error

// The verdicts of an [Authorizer].
var (
	// ErrUnauthenticated means that the caller is unknown: HTTP 401.
	ErrUnauthenticated = errors.New("unauthenticated")
	// ErrForbidden means that the caller may not do this: HTTP 403.
	ErrForbidden = errors.New("forbidden")
)

// AdminToken lets through the requests whose X-Auth-Token header is token. The
// time that it takes reveals neither the token nor its length. An empty token
// lets nobody through.
func AdminToken(token string) Authorizer {
	want := sha256.Sum256([]byte(token))
	return func(r *http.Request) error {
		offered := r.Header.Get("X-Auth-Token")
		got := sha256.Sum256([]byte(offered))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 || offered == "" {
			return ErrUnauthenticated
		}
		return nil
	}
}
