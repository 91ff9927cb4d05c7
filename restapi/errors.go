package restapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// apiError is an error as the client sees it.
type apiError struct {
	status  int
	kind    string // Neutron's name for it, where it has one
	message string
	header  http.Header
}

func (e *apiError) Error() string { return e.message }

func fail(status int, kind, format string, args ...any) *apiError {
	return &apiError{status: status, kind: kind, message: fmt.Sprintf(format, args...)}
}

func (e *apiError) with(header, value string) *apiError {
	e.header = http.Header{}
	e.header.Set(header, value)
	return e
}

func badRequest(format string, args ...any) error {
	return fail(http.StatusBadRequest, "HTTPBadRequest", format, args...)
}

func subnetNotFound(id string) error {
	return fail(http.StatusNotFound, "SubnetNotFound", "Subnet %.255s could not be found.", id)
}

func notAllowed(allowed string) error {
	return fail(http.StatusMethodNotAllowed, "HTTPMethodNotAllowed",
		"This API only reads subnets and sets their leak_routes; this path takes %s.", allowed).with("Allow", allowed)
}

// errTooLarge closes the connection, or net/http would wait for the rest of the body.
var errTooLarge error = fail(http.StatusRequestEntityTooLarge, "HTTPRequestEntityTooLarge",
	"The request body is over the limit of 64 KiB.").with("Connection", "close")

// classify returns what to tell the client, and whether that hides err's text.
func classify(err error) (_ *apiError, hidden bool) {
	var own *apiError
	switch status := refusalStatus(err); {
	case errors.As(err, &own):
		return own, false
	case errors.Is(err, ErrUnauthenticated):
		return fail(http.StatusUnauthorized, "HTTPUnauthorized", "This request needs a valid token in X-Auth-Token.").
			with("WWW-Authenticate", "X-Auth-Token"), false
	case errors.Is(err, ErrForbidden):
		return fail(http.StatusForbidden, "PolicyNotAuthorized", "Policy does not allow this request."), false
	case status != 0 && !errors.Is(err, ErrPending):
		return fail(status, "LeakRoutes"+leak.Reason(err), "%v", err), false
	}
	message := "The service cannot answer now; try again."
	for _, known := range []error{lifecycle.ErrOutcomeUnknown, lifecycle.ErrContended, ErrPending} {
		if errors.Is(err, known) {
			message = known.Error()
		}
	}
	return fail(http.StatusServiceUnavailable, "ServiceUnavailable", "%s", message).with("Retry-After", "1"), true
}

// refusalStatus returns the status of a refusal, and 0 for any other error.
func refusalStatus(err error) int {
	switch {
	case errors.Is(err, leak.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, leak.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, leak.ErrNotReady):
		return http.StatusServiceUnavailable
	}
	return 0
}

func (e *apiError) write(w http.ResponseWriter) {
	for name := range e.header {
		w.Header().Set(name, e.header.Get(name))
	}
	reply(w, e.status, object{"NeutronError": object{"type": e.kind, "message": e.message, "detail": ""}})
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store") // caches do not know that X-Auth-Token is a credential
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only when the client has gone
}
