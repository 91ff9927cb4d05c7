package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// Endpoint is where and how a server listens. Make one with [NewEndpoint].
type Endpoint struct {
	addr *net.TCPAddr
	tls  *tls.Config // nil for plain HTTP
}

// NewEndpoint checks an address and loads its certificate, if it has one. It
// opens no socket. Plain HTTP shows the token to the network, so beyond
// loopback it needs allowPlain. The certificate joins reloads.
func NewEndpoint(address, certFile, keyFile string, allowPlain bool, reloads *Reloads) (Endpoint, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if address == "" {
		err = errors.New("it is empty")
	}
	switch {
	case err != nil:
		return Endpoint{}, fmt.Errorf("--listen: %w; write HOST:PORT, as in 127.0.0.1:9698 or [::1]:9698", err)
	case (certFile == "") != (keyFile == ""):
		return Endpoint{}, errors.New("--tls-cert and --tls-key go together; give both or neither")
	case certFile != "":
		current, err := Load(reloads, func() (*tls.Certificate, error) {
			cert, err := tls.LoadX509KeyPair(certFile, keyFile)
			if err != nil {
				return nil, fmt.Errorf("--tls-cert %q with --tls-key %q: %w", certFile, keyFile, err)
			}
			return &cert, nil
		})
		if err != nil {
			return Endpoint{}, err
		}
		certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current(), nil }
		return Endpoint{addr, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate}}, nil
	case !addr.IP.IsLoopback() && !allowPlain:
		return Endpoint{}, fmt.Errorf("--listen %q is not a loopback address, so the token would cross the network in clear text; "+
			"add --tls-cert and --tls-key, or accept that with --allow-plain-http", address)
	}
	return Endpoint{addr: addr}, nil
}
