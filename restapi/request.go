package restapi

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/wire"
	"github.com/ovnleak/ovnleak/lifecycle"
)

const requestIDHeader = "X-Openstack-Request-Id"

// requestIDForm is the only form of a caller's request ID that OpenStack's services log.
var requestIDForm = regexp.MustCompile(`^req-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

type requestLoggerKey struct{}

// identify gives a request an ID, for its answer and its lines in the log, and an actor,
// for the history. It keeps either one if the host's middleware has already chosen it.
func (a *api) identify(w http.ResponseWriter, r *http.Request) *http.Request {
	id := cmp.Or(w.Header().Get(requestIDHeader), "req-"+wire.NewUUID())
	w.Header().Set(requestIDHeader, id)
	log := a.Logger.With("request_id", id)
	if callers := r.Header.Get(requestIDHeader); requestIDForm.MatchString(callers) {
		log = log.With("global_request_id", callers)
	}
	ctx := context.WithValue(r.Context(), requestLoggerKey{}, log)
	if engine.Actor(ctx) == "" {
		actor := "rest" // a client on a Unix socket has no address
		if host, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
			actor += " from " + host
		}
		ctx = lifecycle.WithActor(ctx, actor)
	}
	return r.WithContext(ctx)
}

// logger returns the logger for the request that ctx belongs to.
func (a *api) logger(ctx context.Context) *slog.Logger {
	log, _ := ctx.Value(requestLoggerKey{}).(*slog.Logger)
	return cmp.Or(log, a.Logger)
}

// trimFormat removes from the path's values the suffix .json, which Neutron allows on any resource.
func trimFormat(r *http.Request) {
	for _, name := range []string{"id", "alias"} {
		if value, found := strings.CutSuffix(r.PathValue(name), ".json"); found {
			r.SetPathValue(name, value)
		}
	}
}

// link returns a link to one of this API's paths, as the client of r would reach it.
func link(r *http.Request, rel, path string, params url.Values) object {
	target := url.URL{Scheme: "http", Host: r.Host, Path: path, RawQuery: params.Encode()}
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil {
		if stripped, found := strings.CutSuffix(sent.Path, r.URL.Path); found {
			target.Path = stripped + path // the host has mounted the API under a prefix
		} else if path == r.URL.Path {
			target.Path = sent.Path // the host has rewritten the path
		}
	}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		target.Scheme = "https"
	}
	return object{"rel": rel, "href": target.String()}
}
