package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/finding"
	"github.com/ovnleak/ovnleak/internal/inventory"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/neutron"
	"github.com/ovnleak/ovnleak/restapi"
)

// newAPI returns the proxy for Neutron, or else the API on its own. The proxy calls
// superseded if Neutron turns out to have leak_routes itself.
func newAPI(ctx context.Context, cfg Config, m *lifecycle.Manager, superseded func()) (http.Handler, error) {
	if cfg.OpenStack != nil {
		return newProxy(ctx, cfg, newStore(cfg, m), newStore(cfg, m.DryRun()), superseded)
	}
	api, err := newOwnAPI(cfg, m)
	return limit(cfg.Timeout, api), err
}

func newStore(cfg Config, m *lifecycle.Manager) restapi.Store {
	nb := engine.Of(m).Held(nil)
	resolver := inventory.NewResolver(nb, m)
	return advisingStore{
		restapi.ManagerStore(m, resolver), m,
		func(ctx context.Context, id string, err error) error {
			return cfg.Advise(ctx, nb, m, resolver.Explain(ctx, id, err))
		},
	}
}

func newOwnAPI(cfg Config, m *lifecycle.Manager) (http.Handler, error) {
	return restapi.New(restapi.Config{
		Store:     newStore(cfg, m),
		Authorize: func(r *http.Request) error { return restapi.AdminToken(cfg.Token())(r) },
		Logger:    cfg.Logger,
		Describe: func(ctx context.Context, ids []string) (map[string]restapi.Details, error) {
			cloud, err := neutron.Read(ctx, engine.Of(m).Held(ids))
			if err != nil {
				return nil, err
			}
			details := make(map[string]restapi.Details, len(ids))
			for _, id := range ids {
				details[id] = detailsOf(cloud.Subnets[id])
			}
			return details, nil
		},
	})
}

// advisingStore is a store whose refusals carry the command that lifts them.
type advisingStore struct {
	restapi.Store
	manager *lifecycle.Manager
	advise  func(ctx context.Context, subnetID string, refusal error) error
}

func (s advisingStore) SetLeaked(ctx context.Context, id string, leaked bool) (leak.Subnet, []leak.Finding, error) {
	if err := s.manager.Ping(ctx); err != nil { // or a wrong --router would seem to withdraw anything
		return leak.Subnet{}, nil, err
	}
	subnet, warnings, err := s.Store.SetLeaked(ctx, id, leaked)
	if err != nil {
		err = s.advise(ctx, id, err)
	}
	return subnet, finding.Followed(warnings), err
}

// limit gives each request a deadline, unless timeout is zero.
func limit(timeout time.Duration, next http.Handler) http.Handler {
	if timeout == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), timeout)
		defer cancel()
		limited := r.WithContext(ctx)
		next.ServeHTTP(w, limited)
		r.Pattern = limited.Pattern // for logRequests, which holds the original
	})
}

// logRequests logs each request's route, and never its path, query or headers,
// any of which could hold a token.
func logRequests(log *slog.Logger, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started, recorder := time.Now(), &statusRecorder{w, http.StatusOK}
		next.ServeHTTP(recorder, r)
		log.InfoContext(r.Context(), "request", "method", r.Method, "route", r.Pattern,
			"status", recorder.status, "duration", time.Since(started), "client", r.RemoteAddr,
			"request_id", w.Header().Get("X-Openstack-Request-Id"))
	})
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets the proxy flush what it streams.
func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
