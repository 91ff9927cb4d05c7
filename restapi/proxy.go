package restapi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// ProxyConfig is what a [Proxy] stands in front of.
type ProxyConfig struct {
	// Neutron and Keystone are the services' URLs, with or without /v2.0 and /v3. Callers'
	// tokens go to these, and nowhere else. Both are required.
	Neutron, Keystone string
	// Role is the Keystone role that may set leak_routes. Empty means "admin".
	Role string

	Store Store // required
	// DryRun is a store that refuses what Store would and changes nothing, such as a [ManagerStore]
	// of a dry-run manager. Without it, a request that sets leak_routes may set nothing else.
	DryRun Store
	// Timeout limits Keystone and the stores in one update. Zero means half a minute. It does not limit Neutron.
	Timeout time.Duration

	// Transport reaches both services. Nil means one that uses no HTTP proxy, and asks for no
	// compression that the client did not ask for.
	Transport http.RoundTripper
	// Logger gets a line for each update, and the errors that clients are not shown. Nil discards them.
	Logger *slog.Logger
	// Superseded, if set, is called once, when a reply shows that Neutron has leak_routes itself.
	// The host must then stop whatever else of its own writes leaks. See [ErrSuperseded].
	Superseded func()
}

// Proxy gives leak_routes to a Neutron that lacks it. It adds the attribute to subnets, and
// ovn-bgp to the extensions. Every other request and reply streams through untouched, so it may
// get all of Neutron's traffic, or only that for /v2.0/subnets and /v2.0/extensions.
//
// Neutron decides who sees a subnet. To set the attribute, the caller's token must also have a
// role, which Keystone is asked about each time. While the store does not answer, subnets
// lack the attribute, and only requests that set it or filter by it fail.
type Proxy struct {
	cfg      ProxyConfig
	api      *api
	neutron  *url.URL
	keystone keystone
	reverse  *httputil.ReverseProxy

	storeIsAway atomic.Bool // its latest answer was a failure, or late
	superseded  sync.Once   // reports that Neutron has the attribute itself
}

// NewProxy returns a proxy. It does no I/O: see [Proxy.CheckNeutron].
func NewProxy(cfg ProxyConfig) (*Proxy, error) {
	neutron, neutronErr := serviceURL("Neutron", cfg.Neutron, "/v2.0")
	identity, keystoneErr := serviceURL("Keystone", cfg.Keystone, "/v3")
	if err := cmp.Or(neutronErr, keystoneErr); err != nil {
		return nil, err
	}
	if cfg.Store == nil {
		return nil, errors.New("restapi: ProxyConfig needs a Store")
	}
	cfg.Role, cfg.Timeout = cmp.Or(cfg.Role, "admin"), cmp.Or(cfg.Timeout, 30*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	if cfg.Transport == nil {
		cfg.Transport = &http.Transport{TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second, DisableCompression: true}
	}
	p := &Proxy{
		cfg: cfg, api: &api{Config{Store: cfg.Store, Logger: cfg.Logger}},
		neutron: neutron, keystone: keystone{identity.JoinPath("v3").String() + "/", cfg.Transport},
	}
	p.reverse = &httputil.ReverseProxy{
		Rewrite: p.rewrite, Transport: roundTripper(p.exchange), ErrorHandler: p.neutronFailed,
		ErrorLog: slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
	}
	return p, nil
}

func serviceURL(service, text, version string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(text), "/"), version))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("%s's URL must be like https://HOST:PORT, perhaps with a path, and with no password or query", service)
	}
	return u, nil
}

// ServeHTTP sets the request's Pattern, as an [http.ServeMux] does, for a log that must not show paths.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Pattern = "/"
	if parts := ourPaths.FindStringSubmatch(strings.TrimPrefix(r.URL.Path, p.neutron.Path)); parts != nil {
		if r.Pattern = "/v2.0/" + parts[1]; parts[2] != "" {
			r.Pattern += "/{id}"
		}
	}
	p.reverse.ServeHTTP(w, r)
}

// rewrite aims a request at Neutron, which builds its links from the Host and forwarding
// headers. So those stay as the client or its load balancer sent them.
func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	target := *p.neutron
	if r.In.URL.Path == target.Path || strings.HasPrefix(r.In.URL.Path, target.Path+"/") {
		// Neutron is mounted under a path, and this request starts with it: the client has
		// followed one of Neutron's links. Adding the path again would double it.
		target.Path, target.RawPath = "", ""
	}
	r.SetURL(&target)
	if r.Out.ContentLength > 0 {
		// The transport reads once more after a body's last byte. If Neutron's reply has begun by
		// then, our server has closed the body, and the failed read would cut that reply short.
		r.Out.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(r.Out.Body, r.Out.ContentLength), r.Out.Body}
	}
	r.Out.Host, r.Out.URL.RawQuery = r.In.Host, r.In.URL.RawQuery
	r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	r.SetXForwarded()
	if r.In.Header["Forwarded"] != nil { // Neutron would prefer our guesses to the load balancer's word
		r.Out.Header.Del("X-Forwarded-Host")
		r.Out.Header.Del("X-Forwarded-Proto")
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; values != nil {
			r.Out.Header[name] = values
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// ourPaths matches the paths that the proxy has something to add to. Another spelling of a
// subnet's path goes straight to Neutron. That gets past no check, because Neutron refuses
// leak_routes as an unknown attribute.
var ourPaths = regexp.MustCompile(`^/v2\.0/(subnets|extensions)(?:/([^/]+?))?(?:\.json)?/?$`)

// exchange gets the reply to a request that rewrite has aimed at Neutron.
func (p *Proxy) exchange(r *http.Request) (*http.Response, error) {
	parts := ourPaths.FindStringSubmatch(strings.TrimPrefix(r.URL.Path, p.neutron.Path))
	if parts == nil {
		return p.cfg.Transport.RoundTrip(r)
	}
	switch collection, id := parts[1], parts[2]; {
	case collection == "extensions" && r.Method == http.MethodGet:
		return p.extensions(r, id)
	case collection == "subnets" && (r.Method == http.MethodGet || r.Method == http.MethodPost && id == ""):
		return p.subnets(r, id)
	case collection == "subnets" && r.Method == http.MethodPut && id != "":
		return p.update(r, id)
	}
	return p.cfg.Transport.RoundTrip(r)
}

func (p *Proxy) neutronFailed(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		p.cfg.Logger.ErrorContext(r.Context(), "Neutron did not answer", "error", err)
	}
	fail(http.StatusBadGateway, "HTTPBadGateway", "Neutron did not answer; try again.").write(w)
}
