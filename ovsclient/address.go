package ovsclient

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// defaultPort is the one that ovn-nbctl assumes, though OVN listens on 6641 and 6642.
const defaultPort = "6640"

// address is a parsed [Options.Address].
type address struct {
	members []member
	cluster string // the ID that a cid: entry demands, in lower case
}

// member is one server.
type member struct {
	method string // "unix", "tcp" or "ssl"
	target string // an absolute path, or host:port
}

func (m member) String() string { return m.method + ":" + m.target }

var hostForm = regexp.MustCompile(`^[\w.-]+$`)

func parseAddress(text string) (address, error) {
	var a address
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if id, ok := strings.CutPrefix(entry, "cid:"); ok {
			if a.cluster = strings.ToLower(id); !isUUID(a.cluster) {
				return a, fmt.Errorf("address %q: a cluster ID is a whole UUID, as `ovsdb-tool db-cid` prints it", entry)
			}
			continue
		}
		m, err := parseMember(entry)
		if err != nil {
			return a, fmt.Errorf("address %q: %w", entry, err)
		}
		a.members = append(a.members, m)
	}
	if len(a.members) == 0 {
		return a, fmt.Errorf("address %q names no server: %w", text, errForm)
	}
	return a, nil
}

var errForm = errors.New("write unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT")

func parseMember(entry string) (m member, err error) {
	m.method, m.target, _ = strings.Cut(entry, ":")
	switch {
	case m.target == "":
		err = errForm
	case m.method == "tcp", m.method == "ssl":
		m.target, err = parseHostPort(m.target)
	case m.method != "unix":
		err = errForm
	case !filepath.IsAbs(m.target):
		// Open vSwitch looks in its run directory, not in the working one.
		m.target, err = filepath.Abs(filepath.Join(cmp.Or(os.Getenv("OVS_RUNDIR"), "/var/run/openvswitch"), m.target))
	}
	return m, err
}

func parseHostPort(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port, err = net.SplitHostPort(text + ":")
	}
	if _, notIP := netip.ParseAddr(host); err != nil || notIP != nil && !hostForm.MatchString(host) {
		return "", errors.New("write HOST:PORT, with an IPv6 address in brackets, as in [2001:db8::1]:6641")
	}
	port = cmp.Or(port, defaultPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", errors.New("the port must be a number from 1 to 65535")
	}
	return net.JoinHostPort(host, port), nil
}
