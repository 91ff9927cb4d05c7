package lab

import "testing"

// Identity is the files of one end of an ssl: connection.
type Identity struct {
	PrivateKey, Certificate string
	Issuer                  string // the certificate of the CA that signed it
}

// PKI has ovs-pki make its two CAs, and an identity signed by each.
func PKI(t testing.TB) (server, client Identity) {
	t.Helper()
	Tool(t, "openssl")
	box := newSandbox(t)
	pki := func(args ...string) {
		t.Helper()
		box.run(t, "ovs-pki", append([]string{"--batch", "--dir=" + box.path("pki"), "--log=" + box.path("pki.log")}, args...)...)
	}
	pki("init")
	sign := func(name, ca string) Identity {
		t.Helper()
		pki("req+sign", name, ca)
		return Identity{box.path(name + "-privkey.pem"), box.path(name + "-cert.pem"), box.path("pki/" + ca + "ca/cacert.pem")}
	}
	return sign("database", "controller"), sign("client", "switch")
}
