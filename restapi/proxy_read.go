package restapi

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A read waits only so long for the store, and then does without the attribute. Once the store
// has failed, reads hardly wait, so that its outage does not slow Neutron's API.
const (
	storePatience     = 2 * time.Second
	awayStorePatience = 100 * time.Millisecond
)

// flags are the subnets that are leaked, by ID. They are nil if the store did not say.
type flags map[string]bool

// readFlags starts to read the flag of one subnet, or with "" of all, so that the store and
// Neutron work side by side. The function that it returns waits for them.
func (p *Proxy) readFlags(ctx context.Context, id string) func() flags {
	done := make(chan flags, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
		defer cancel()
		found, err := p.flagsOf(ctx, id)
		if wasAway := p.storeIsAway.Swap(err != nil); err != nil && !wasAway {
			p.cfg.Logger.WarnContext(ctx, "subnets lack leak_routes until the store answers", "error", err)
		}
		done <- found
	}()
	return func() flags {
		patience := storePatience
		if p.storeIsAway.Load() {
			patience = awayStorePatience
		}
		select {
		case found := <-done:
			return found
		case <-time.After(patience):
			return nil
		}
	}
}

func (p *Proxy) flagsOf(ctx context.Context, id string) (flags, error) {
	if id != "" {
		leaked, err := p.cfg.Store.Leaked(ctx, id)
		// The store refuses a malformed ID with 400. That is no outage: such a subnet is not leaked.
		if err != nil && refusalStatus(err) != http.StatusBadRequest {
			return nil, err
		}
		return flags{id: leaked}, nil
	}
	ids, err := p.cfg.Store.LeakedIDs(ctx)
	if err != nil {
		return nil, err
	}
	found := make(flags, len(ids))
	for _, id := range ids {
		found[id] = true
	}
	return found, nil
}

// mark adds leak_routes to subnets. One that has it already got it from Neutron, and keeps that value.
func (p *Proxy) mark(ctx context.Context, found flags, subnets ...members) {
	for _, s := range subnets {
		switch {
		case s[leakRoutes] != nil:
			p.noteSuperseded(ctx)
		case s != nil && found != nil:
			s[leakRoutes] = encode(found[s.text("id")])
		}
	}
}

// picking is what the parameter fields asks for. The proxy needs each subnet's ID, whether or not the client does.
type picking struct{ attribute, id bool }

func pickingOf(params url.Values) picking {
	fields := slices.DeleteFunc(slices.Clone(params["fields"]), func(name string) bool { return name == "" })
	return picking{len(fields) == 0 || slices.Contains(fields, leakRoutes), len(fields) == 0 || slices.Contains(fields, "id")}
}

// trim takes away what the client did not ask for.
func (k picking) trim(subnets ...members) {
	for _, s := range subnets {
		maps.DeleteFunc(s, func(name string, _ json.RawMessage) bool {
			return name == "id" && !k.id || name == leakRoutes && !k.attribute
		})
	}
}

// neutronQuery reads a query as Neutron does, where a semicolon separates parameters too.
func neutronQuery(query string) (url.Values, error) {
	return url.ParseQuery(strings.ReplaceAll(query, ";", "&"))
}

// withParams returns a copy of a request that has another query.
func withParams(r *http.Request, params url.Values) *http.Request {
	r = r.Clone(r.Context())
	r.URL.RawQuery = params.Encode()
	return r
}

// subnets passes on a request whose reply holds one subnet or a list, and adds the attribute to those.
func (p *Proxy) subnets(r *http.Request, id string) (*http.Response, error) {
	asked, err := neutronQuery(r.URL.RawQuery)
	picked, filters := pickingOf(asked), r.Method == http.MethodGet && id == "" && asked.Has(leakRoutes)
	if err != nil || !picked.attribute && !filters {
		return p.cfg.Transport.RoundTrip(r)
	}
	params := maps.Clone(asked)
	if !picked.id {
		params["fields"] = append(slices.Clip(params["fields"]), "id")
		r = withParams(r, params)
	}
	found := p.readFlags(r.Context(), id)
	if filters {
		return p.filter(r, asked, found)
	}
	a, err := p.ask(r)
	if err != nil || a.body == nil {
		return a.Response, err
	}
	if one := a.body.subnet(); one != nil {
		if id != "" && one.text("id") != id { // Neutron's database may ignore case, and the store does not
			found = p.readFlags(r.Context(), one.text("id"))
		}
		p.mark(r.Context(), found(), one)
		picked.trim(one)
		a.body["subnet"] = encode(one)
	} else if list := a.body.objects("subnets"); list != nil {
		p.mark(r.Context(), found(), list...)
		picked.trim(list...)
		a.body["subnets"] = encode(list)
	}
	if links := a.links(); len(links) > 0 && !picked.id {
		for i, link := range links {
			links[i].Href = link.withQuery(asked, link.params())
		}
		a.body["subnets_links"] = encode(links)
	}
	return a.reply(), nil
}

// scanSize is the least that the proxy asks of Neutron at a time, to fill a filtered page.
const scanSize = 500

// filter lists the subnets whose attribute has one of the asked values. Neutron cannot, so it
// reads Neutron's pages until its own is full.
func (p *Proxy) filter(r *http.Request, asked url.Values, read func() flags) (*http.Response, error) {
	params, _ := neutronQuery(r.URL.RawQuery) // the caller has parsed it
	params.Del(leakRoutes)
	limit, _ := strconv.Atoi(asked.Get("limit")) // Neutron refuses a bad one
	if limit > 0 {
		params.Set("limit", strconv.Itoa(max(limit, scanSize)))
	}
	reverse := strings.EqualFold(asked.Get("page_reverse"), "true") // Neutron takes no other spelling here
	a, err := p.ask(withParams(r, params))
	if err != nil || a.body == nil {
		return a.Response, err
	}
	wanted, found := map[string]bool{}, read()
	for _, text := range asked[leakRoutes] {
		value, err := parseBool(text)
		if err != nil {
			return p.refuse(r, a, err), nil
		}
		wanted[strconv.FormatBool(value)] = true
	}
	if found == nil {
		return p.refuse(r, a, fail(http.StatusServiceUnavailable, "ServiceUnavailable", "leak_routes is unknown for now; try again.").with("Retry-After", "1")), nil
	}

	page, model := []members{}, a.links()
	for {
		batch := a.body.objects("subnets")
		p.mark(r.Context(), found, batch...)
		if reverse {
			slices.Reverse(batch) // so that the nearest to the marker come first
		}
		for _, s := range batch {
			if wanted[string(s[leakRoutes])] {
				page = append(page, s)
			}
		}
		further := slices.ContainsFunc(a.links(), func(l pageLink) bool { return (l.Rel == "previous") == reverse })
		if !further || len(batch) == 0 || limit > 0 && len(page) >= limit {
			break
		}
		marker := batch[len(batch)-1].text("id")
		if marker == params.Get("marker") {
			return nil, errors.New("its list of subnets does not move past the marker")
		}
		params.Set("marker", marker)
		if a, err = p.ask(withParams(r, params)); err != nil || a.body == nil {
			return a.Response, err
		}
	}
	if limit > 0 {
		page = page[:min(len(page), limit)]
	}
	if reverse {
		slices.Reverse(page)
	}
	if delete(a.body, "subnets_links"); limit > 0 && len(model) > 0 {
		a.body["subnets_links"] = encode(linksAround(page, model[0], asked, reverse, len(page) == limit))
	}
	pickingOf(asked).trim(page...)
	a.body["subnets"] = encode(page)
	return a.reply(), nil
}
