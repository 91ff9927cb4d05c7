package server

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

func TestACertificateIsReplacedOnlyAlongWithItsKey(t *testing.T) {
	cert, key, _ := certificate(t)
	renewed, _ := lab.PKI(t)
	var reloads Reloads
	endpoint, err := NewEndpoint("127.0.0.1:0", cert, key, false, &reloads)
	require.NoError(t, err)
	require.Len(t, reloads, 1)
	served := func() []byte {
		c, err := endpoint.tls.GetCertificate(nil)
		require.NoError(t, err)
		return c.Certificate[0]
	}
	replace := func(path, from string) {
		content, err := os.ReadFile(from)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	first := served()

	replace(cert, renewed.Certificate)
	assert.ErrorContains(t, reloads[0](), cert)
	assert.Equal(t, first, served())

	replace(key, renewed.PrivateKey)
	assert.NoError(t, reloads[0]())
	assert.NotEqual(t, first, served())
}
