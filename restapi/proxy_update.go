package restapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
)

// maxProxiedBody is the most of an update that the proxy looks into. A longer one goes to
// Neutron as it is, which refuses it if it has leak_routes.
const maxProxiedBody = 1 << 20

// maxMixedUpdate limits an update of leak_routes along with other attributes, which no client can cancel.
const maxMixedUpdate = 10 * time.Minute

func withBody(r *http.Request, body []byte) *http.Request {
	r = r.Clone(r.Context())
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	if len(body) == 0 {
		r.Body = nil
	}
	return r
}

// update answers a PUT. Neutron and the store share no transaction, so when it sets both the
// attribute and others, the store is asked for a dry run, then Neutron writes, and then the
// store. If either refuses, nothing has changed.
func (p *Proxy) update(r *http.Request, id string) (*http.Response, error) {
	if r.Body == nil {
		return p.cfg.Transport.RoundTrip(r)
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, maxProxiedBody))
	if err != nil {
		return nil, err
	}
	whole := r.Clone(r.Context())
	whole.Body = io.NopCloser(io.MultiReader(bytes.NewReader(data), r.Body))
	body, _ := parseBody(data) // Neutron says what is wrong with it
	others := body.subnet()
	value := others[leakRoutes]
	if value == nil {
		return p.subnets(whole, id)
	}
	delete(others, leakRoutes)

	show := withBody(withParams(r, nil), nil)
	show.Method = http.MethodGet
	show.Header.Del("If-Match")
	a, err := p.ask(show)
	if err != nil || a.body == nil {
		return a.Response, err
	}
	subnet := a.body.subnet()
	if subnet[leakRoutes] != nil {
		p.noteSuperseded(r.Context())
		return p.cfg.Transport.RoundTrip(whole)
	}
	actor, leaked, err := p.admit(r, subnet, value, len(others) > 0)
	if err != nil {
		return p.refuse(r, a, err), nil
	}

	ctx, id := lifecycle.WithActor(r.Context(), actor), subnet.text("id")
	if len(others) > 0 {
		// Neutron finishes a write even if the client hangs up, so from here on the proxy does too.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), maxMixedUpdate)
		defer cancel()
		body["subnet"] = encode(others)
		if a, err = p.ask(withBody(withParams(r.WithContext(ctx), nil), encode(body))); err != nil {
			p.cfg.Logger.ErrorContext(ctx, "leak_routes was not set, and Neutron may have taken the rest", "subnet", id, "error", err)
			return nil, err
		}
		if a.body == nil {
			return a.buffered()
		}
		subnet = a.body.subnet()
	}
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeout)
	defer cancel()
	_, err = p.api.set(ctx, id, leaked)
	if err = unlessUnknownToOVN(err, id, leaked); err != nil && len(others) > 0 {
		p.cfg.Logger.ErrorContext(ctx, "leak_routes was not set, though Neutron took the rest", "subnet", id, "error", err)
		e, _ := classify(err)
		err = fail(e.status, e.kind, "The other attributes were changed, and leak_routes was not: %s", e.message)
	}
	if err != nil {
		return p.refuse(r, a, err), nil
	}
	p.mark(ctx, flags{id: leaked}, subnet)
	a.body["subnet"] = encode(subnet)
	return a.reply(), nil
}

// admit makes the checks that come before any write. It returns the caller's name, and the value to set.
func (p *Proxy) admit(r *http.Request, subnet members, value []byte, withOthers bool) (actor string, leaked bool, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), p.cfg.Timeout)
	defer cancel()
	if actor, err = p.keystone.authorize(ctx, r.Header.Get(tokenHeader), p.cfg.Role); err != nil {
		if actor != "" {
			p.cfg.Logger.WarnContext(ctx, "refused to set leak_routes", "user", actor, "subnet", subnet.text("id"), "needs_role", p.cfg.Role)
		}
		return "", false, err
	}
	if leaked, _, err = parseUpdate(members{"subnet": encode(members{leakRoutes: value})}); err != nil {
		return "", false, err
	}
	if err := checkRevision(r.Header, string(subnet["revision_number"])); err != nil || !withOthers {
		return actor, leaked, err
	}
	if p.cfg.DryRun == nil {
		return "", false, badRequest("leak_routes cannot be set along with other attributes here; send it alone.")
	}
	_, _, err = p.cfg.DryRun.SetLeaked(ctx, subnet.text("id"), leaked)
	return actor, leaked, unlessUnknownToOVN(err, subnet.text("id"), leaked)
}

// checkRevision enforces If-Match as Neutron does, which heeds only a tag like "revision_number=3".
func checkRevision(header http.Header, present string) error {
	for tag := range strings.SplitSeq(strings.Join(header.Values("If-Match"), ","), ",") {
		text, found := strings.CutPrefix(strings.Trim(tag, ` "`), "revision_number=")
		if !found {
			continue
		}
		if wanted, err := strconv.Atoi(text); err != nil {
			return badRequest("If-Match must be like revision_number=3.")
		} else if strconv.Itoa(wanted) != present {
			return fail(http.StatusPreconditionFailed, "RevisionNumberConstraintFailed", "Constrained to %d, but the current revision is %s.", wanted, present)
		}
	}
	return nil
}

// unlessUnknownToOVN corrects a store's "not found" for a subnet that Neutron has. OVN has no
// row for one without a router and DHCP. It is not leaked, and cannot be.
func unlessUnknownToOVN(err error, id string, leaked bool) error {
	var own *apiError
	if unknown := errors.Is(err, ErrNotFound) || errors.As(err, &own) && own.status == http.StatusNotFound; !unknown {
		return err
	}
	if !leaked {
		return nil
	}
	return &leak.Error{SubnetID: id, Cause: leak.ErrNoRouter, Problem: "it is attached to no router", Remedy: "attach it to one that has an external gateway"}
}
