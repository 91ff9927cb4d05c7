package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/ovnleak/ovnleak/restapi"
)

// newHandler mounts restapi, and the routes that it does not have, behind one token.
func newHandler(p *plugin, token string) (http.Handler, error) {
	authorize := restapi.AdminToken(token)
	leakRoutes, err := restapi.New(restapi.Config{Store: store{p}, Authorize: authorize, Logger: p.log})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/", leakRoutes)
	for pattern, act := range (resources{p}).routes() {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if authorize(r) != nil {
				leakRoutes.ServeHTTP(w, r) // which has the same authorizer, and words the 401
				return
			}
			answer(w, act(r), p.log)
		})
	}
	return http.MaxBytesHandler(mux, 64<<10), nil
}

// An action serves one route. Nil means 204.
type action func(*http.Request) error

// problemError is an error whose text the client may see.
type problemError struct {
	status  int
	message string
}

func (e *problemError) Error() string { return e.message }

// decode reads the request's JSON into body, and then checks it.
func decode(r *http.Request, body any, check func() error) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(body)
	if err == nil {
		err = check()
	}
	if err != nil {
		return &problemError{http.StatusBadRequest, "bad request body: " + err.Error()}
	}
	return nil
}

// conflict explains err, if it is a broken SQL constraint.
func conflict(err error, message string) error {
	if breaksConstraint(err) {
		return &problemError{http.StatusConflict, message}
	}
	return err
}

var errBehind = errors.New("OVN is behind SQL until the next sync")

// behind marks an error, if there is one, as having come after the commit.
func behind(err error) error {
	if err != nil {
		return errors.Join(errBehind, err)
	}
	return nil
}

func answer(w http.ResponseWriter, err error, log *slog.Logger) {
	var problem *problemError
	switch {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
		return
	case errors.Is(err, errBehind):
		// Not a failure: the change is made, and to repeat a DELETE would get a 404.
		log.Error("request is stored", "error", err)
		w.WriteHeader(http.StatusAccepted)
		return
	case errors.Is(err, sql.ErrNoRows):
		problem = &problemError{http.StatusNotFound, "there is no such resource; check the ids in the path"}
	case !errors.As(err, &problem):
		log.Error("request failed", "error", err)
		problem = &problemError{http.StatusServiceUnavailable, "the database cannot answer now; try again"}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(problem.status)
	_ = json.NewEncoder(w).Encode(map[string]map[string]string{ // it fails only when the client has gone
		"NeutronError": {"type": http.StatusText(problem.status), "message": problem.message, "detail": ""},
	})
}
