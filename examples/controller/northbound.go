package main

import (
	"context"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/ovn-kubernetes/libovsdb/client"
	"github.com/ovn-kubernetes/libovsdb/model"
	"github.com/ovn-kubernetes/libovsdb/ovsdb"
)

const northboundTimeout = 30 * time.Second

// northbound is a client whose transactions time out. While libovsdb reconnects
// it waits as long as the context lasts, and a Reconcile's has no deadline.
type northbound struct{ client.Client }

func (nb northbound) Transact(ctx context.Context, ops ...ovsdb.Operation) ([]ovsdb.OperationResult, error) {
	ctx, cancel := context.WithTimeout(ctx, northboundTimeout)
	defer cancel()
	return nb.Client.Transact(ctx, ops...)
}

func connect(ctx context.Context, addresses string) (nb northbound, err error) {
	empty, err := model.NewClientDBModel("OVN_Northbound", nil)
	if err != nil {
		return nb, err
	}
	forever := backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(0))
	options := []client.Option{client.WithLeaderOnly(true), client.WithReconnect(northboundTimeout, forever)}
	for address := range strings.SplitSeq(addresses, ",") {
		options = append(options, client.WithEndpoint(address))
	}
	if nb.Client, err = client.NewOVSDBClient(empty, options...); err != nil {
		return nb, err
	}
	ctx, cancel := context.WithTimeout(ctx, northboundTimeout)
	defer cancel()
	return nb, nb.Connect(ctx)
}
