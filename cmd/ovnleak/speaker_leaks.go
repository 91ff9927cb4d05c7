package main

import (
	"context"

	"github.com/ovnleak/ovnleak/internal/engine"
	"github.com/ovnleak/ovnleak/internal/live"
	"github.com/ovnleak/ovnleak/leak"
	"github.com/ovnleak/ovnleak/lifecycle"
	"github.com/ovnleak/ovnleak/ovsclient"
	"github.com/ovnleak/ovnleak/speaker"
)

func speakerRoutes(announcements []leak.Announcement) (routes []speaker.Route) {
	for _, a := range announcements {
		routes = append(routes, speaker.Route{Destination: a.CIDR, NextHop: a.NextHop})
	}
	return routes
}

// followLeaks is speaker run --leaks.
func (a *app) followLeaks(ctx context.Context, options ovsclient.Options, d daemon) error {
	config, err := a.config()
	if err != nil {
		return err
	}
	nb, err := ovsclient.Dial(ctx, options)
	if err != nil {
		return err
	}
	defer nb.Close()
	var announced speaker.Choice
	observe := speakerMetrics(d.metrics)
	config.Logger, config.Observe = d.log, func(c lifecycle.Call) { observe(announced, c.Err) }
	manager, err := lifecycle.New(nb, config)
	if err != nil {
		return err
	}
	defer engine.Of(manager).Follow(live.NoVMPorts)()
	return manager.WatchAnnouncements(ctx, func(ctx context.Context, announcements []leak.Announcement) error {
		routes := speakerRoutes(announcements)
		changes, err := d.speaker.Announce(ctx, routes)
		if err == nil {
			announced.Routes = routes
			d.log.InfoContext(ctx, "routes changed", "announced", changes.Announced, "withdrawn", changes.Withdrawn, "routes", len(routes))
		}
		return err
	})
}
