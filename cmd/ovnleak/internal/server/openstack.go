package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/ovnleak/ovnleak/restapi"
)

// checkTimeout limits the question to Neutron at the start.
const checkTimeout = 10 * time.Second

// OpenStack is the cloud that a server is a proxy for.
type OpenStack struct {
	Neutron, Keystone string // URLs
	Role              string
	transport         currentTransport
}

// currentTransport sends each request by the transport that trusts the latest authorities.
type currentTransport func() *http.Transport

func (t currentTransport) RoundTrip(r *http.Request) (*http.Response, error) { return t().RoundTrip(r) }

// Prepare checks the URLs, and loads the authorities that sign the services' certificates. With no
// file, those are the system's. Plain HTTP shows tokens to the network, so beyond loopback it needs allowPlain.
func (o *OpenStack) Prepare(caFile string, allowPlain bool, reloads *Reloads) (err error) {
	if _, err := restapi.NewProxy(restapi.ProxyConfig{Neutron: o.Neutron, Keystone: o.Keystone, Store: advisingStore{}}); err != nil {
		return err
	}
	for _, text := range []string{o.Neutron, o.Keystone} {
		u, _ := url.Parse(strings.TrimSpace(text)) // NewProxy has parsed it
		if addr, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !allowPlain && !addr.IsLoopback() && u.Hostname() != "localhost" {
			return fmt.Errorf("%q would get tokens in clear text; use https, or accept that with --allow-plain-http", text)
		}
	}
	o.transport, err = Load(reloads, func() (*http.Transport, error) {
		config := &tls.Config{MinVersion: tls.VersionTLS12}
		if caFile != "" {
			pem, err := os.ReadFile(caFile)
			if err != nil {
				return nil, fmt.Errorf("--openstack-ca-cert: %w", err)
			}
			if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
				return nil, fmt.Errorf("--openstack-ca-cert %q holds no certificate; give a PEM file", caFile)
			}
		}
		return &http.Transport{
			TLSClientConfig: config, TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 64, DisableCompression: true,
		}, nil
	})
	return err
}

// newProxy returns the proxy, unless Neutron says that it has leak_routes itself. A Neutron
// that is away or wants a token does not stop the start.
func newProxy(ctx context.Context, cfg Config, store, dryRun restapi.Store, superseded func()) (http.Handler, error) {
	o := cfg.OpenStack
	proxy, err := restapi.NewProxy(restapi.ProxyConfig{
		Neutron: o.Neutron, Keystone: o.Keystone, Role: o.Role, Transport: o.transport,
		Store: store, DryRun: dryRun, Timeout: cfg.Timeout, Logger: cfg.Logger, Superseded: superseded,
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	token, err := o.tokenFromEnvironment(ctx)
	if err == nil {
		err = proxy.CheckNeutron(ctx, token)
	}
	if errors.Is(err, restapi.ErrSuperseded) {
		return nil, err
	} else if err != nil {
		cfg.Logger.WarnContext(ctx, "cannot tell yet whether Neutron has ovn-bgp itself; the first request will show, "+
			"or give this the OS_* variables of any user", "error", err)
	}
	return proxy, nil
}

// tokenFromEnvironment logs in with the openstack client's variables, if they are set. It
// ignores OS_AUTH_URL.
func (o *OpenStack) tokenFromEnvironment(ctx context.Context) (string, error) {
	if token := os.Getenv("OS_TOKEN"); token != "" || os.Getenv("OS_PASSWORD")+os.Getenv("OS_APPLICATION_CREDENTIAL_ID") == "" {
		return token, nil
	}
	login := &gophercloud.AuthOptions{
		ApplicationCredentialID: os.Getenv("OS_APPLICATION_CREDENTIAL_ID"), ApplicationCredentialSecret: os.Getenv("OS_APPLICATION_CREDENTIAL_SECRET"),
	}
	if login.ApplicationCredentialID == "" {
		login = &gophercloud.AuthOptions{
			Username: os.Getenv("OS_USERNAME"), Password: os.Getenv("OS_PASSWORD"), DomainName: cmp.Or(os.Getenv("OS_USER_DOMAIN_NAME"), "Default"),
			Scope: &gophercloud.AuthScope{ProjectName: os.Getenv("OS_PROJECT_NAME"), DomainName: cmp.Or(os.Getenv("OS_PROJECT_DOMAIN_NAME"), "Default")},
		}
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	keystone := &gophercloud.ServiceClient{
		ProviderClient: &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: o.transport, CheckRedirect: noRedirects}},
		Endpoint:       strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(o.Keystone), "/"), "/v3") + "/v3/",
	}
	token, err := tokens.Create(ctx, keystone, login).ExtractTokenID()
	var status gophercloud.ErrUnexpectedResponseCode
	if errors.As(err, &status) { // its body may quote the credentials
		return "", fmt.Errorf("logging in at Keystone: it answered with status %d; check the OS_* variables", status.Actual)
	} else if err != nil {
		return "", fmt.Errorf("logging in at Keystone: %w", err)
	}
	return token, nil
}
