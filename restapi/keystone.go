package restapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

const tokenHeader = "X-Auth-Token" //nolint:gosec // it is the name of a header

// keystone checks tokens. Any token may look itself up, so it needs no account of its own.
// Nothing is cached: only updates ask, and a role that is revoked then counts at once.
type keystone struct {
	endpoint  string
	transport http.RoundTripper
}

// authorize returns the name of a token's user, and an error unless the token has the role.
// If Keystone gives no verdict, the error is a plain one, which the client sees as 503.
func (k keystone) authorize(ctx context.Context, token, role string) (user string, _ error) {
	if token == "" {
		return "", ErrUnauthenticated
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // one would take the token along
	provider := &gophercloud.ProviderClient{TokenID: token, HTTPClient: http.Client{Transport: k.transport, CheckRedirect: noRedirects}}
	var found struct {
		User  tokens.User   `json:"user"`
		Roles []tokens.Role `json:"roles"`
	}
	err := tokens.Get(ctx, &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: k.endpoint}, token).ExtractInto(&found)
	var status gophercloud.ErrUnexpectedResponseCode
	switch answered := errors.As(err, &status); {
	case answered && status.Actual == http.StatusUnauthorized:
		return "", ErrUnauthenticated
	case answered && status.Actual == http.StatusForbidden:
		return "", fail(http.StatusForbidden, "PolicyNotAuthorized", "Keystone does not let this token look itself up, so its roles are unknown.")
	case answered: // its body may quote the token
		return "", fmt.Errorf("checking a token at Keystone: it answered with status %d", status.Actual)
	case err != nil:
		return "", fmt.Errorf("checking a token at Keystone: %w", err)
	}
	user = found.User.Name
	if found.User.Domain.ID != "default" && found.User.Domain.Name != "" {
		user += "@" + found.User.Domain.Name
	}
	if !slices.ContainsFunc(found.Roles, func(r tokens.Role) bool { return strings.EqualFold(r.Name, role) }) { // as oslo.policy compares
		return user, fail(http.StatusForbidden, "PolicyNotAuthorized", "Setting leak_routes needs the role %q.", role)
	}
	return user, nil
}
