package ovsclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// loadTLS reads the three files of an ssl: connection.
//
// Open vSwitch trusts any peer that its CA has signed, whatever its name, and
// the certificates of ovs-pki name no host. So Go's verification, which insists
// on a name, is replaced by one of the chain alone.
func loadTLS(o Options) (*tls.Config, error) {
	if o.PrivateKey == "" || o.Certificate == "" || o.CACert == "" {
		return nil, errors.New("an ssl: address needs --private-key, --certificate and --ca-cert")
	}
	identity, err := tls.LoadX509KeyPair(o.Certificate, o.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("certificate %q with private key %q: %w", o.Certificate, o.PrivateKey, err)
	}
	pem, err := os.ReadFile(o.CACert)
	if err != nil {
		return nil, fmt.Errorf("CA certificate: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("CA certificate %q: the file holds no certificate in PEM form", o.CACert)
	}
	return &tls.Config{
		ServerName:           o.ServerName,
		MinVersion:           tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &identity, nil },
		InsecureSkipVerify:   true, // VerifyConnection does it
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := verifyChain(state.PeerCertificates, roots); err != nil {
				return fmt.Errorf("the CA in %q does not vouch for the server: %w", o.CACert, err)
			}
			return nil
		},
	}, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("it sent no certificate")
	}
	intermediates := x509.NewCertPool()
	for _, cert := range chain[1:] {
		intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	return err
}
