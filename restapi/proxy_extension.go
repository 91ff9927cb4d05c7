package restapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// ErrSuperseded means that Neutron has leak_routes itself, so that it and a [Proxy] would fight over the same rows.
var ErrSuperseded = errors.New("this Neutron offers ovn-bgp itself; to move over, save the list of leaked subnets, " +
	"stop every ovnleak serve, end their leaks with ovnleak subnet set --no-leak-routes, and then set leak_routes in Neutron")

// CheckNeutron returns [ErrSuperseded] if Neutron offers the extension, nil if it does not,
// and any other error if it would not say. Most want a token for that, which may be anyone's.
//
// A proxy that was never checked notices at its first request. It then logs that error, calls
// ProxyConfig.Superseded, and leaves the attribute to Neutron.
func (p *Proxy) CheckNeutron(ctx context.Context, token string) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, p.neutron.JoinPath("v2.0", "extensions").String(), nil)
	if err != nil {
		return err
	}
	if token != "" {
		r.Header.Set(tokenHeader, token)
	}
	a, err := p.ask(r)
	if err != nil {
		return fmt.Errorf("asking Neutron for its extensions: %w", err)
	}
	defer a.Body.Close()
	switch {
	case a.body == nil:
		return fmt.Errorf("asking Neutron for its extensions: it answered with status %d", a.StatusCode)
	case slices.ContainsFunc(a.body.objects("extensions"), isOurExtension):
		return ErrSuperseded
	}
	return nil
}

func isOurExtension(e members) bool { return e.text("alias") == extension["alias"] }

func (p *Proxy) noteSuperseded(ctx context.Context) {
	p.superseded.Do(func() {
		p.cfg.Logger.ErrorContext(ctx, "leaving leak_routes to Neutron", "error", ErrSuperseded)
		if p.cfg.Superseded != nil {
			p.cfg.Superseded()
		}
	})
}

// extensions adds ours. Neutron is asked even for that one, since it checks the token.
func (p *Proxy) extensions(r *http.Request, alias string) (*http.Response, error) {
	if alias != "" && alias != extension["alias"] {
		return p.cfg.Transport.RoundTrip(r)
	}
	a, err := p.ask(r)
	if err != nil {
		return nil, err
	}
	switch list := a.body.objects("extensions"); {
	case alias != "" && a.StatusCode == http.StatusNotFound:
		return a.instead(http.StatusOK, encode(object{"extension": extension})), nil
	case a.body == nil:
	case alias != "" || slices.ContainsFunc(list, isOurExtension):
		p.noteSuperseded(r.Context())
	default:
		ours, _ := parseBody(encode(extension))
		a.body["extensions"] = encode(append(list, ours))
	}
	return a.reply(), nil
}
