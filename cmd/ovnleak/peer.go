package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/ovnleak/ovnleak/speaker"
)

const peerHelp = `A PEER is ADDRESS[:PORT],as=NUMBER, or interface=NAME,as=NUMBER for unnumbered
BGP, and any of these, with commas between:
  local=ADDRESS        our end of the session
  password-file=FILE   one line, for TCP MD5
  multihop=HOPS        for an external peer that is not adjacent
  ttl-security=HOPS    for a peer with TTL security, in place of multihop
  hold-time=TIME       default 90s
  bfd                  notice a dead path by BFD`

// parsePeer reads the value of --peer. The speaker checks what the values mean.
func parsePeer(text string) (p speaker.Peer, err error) {
	options := strings.Split(text, ",")
	if name, unnumbered := strings.CutPrefix(options[0], "interface="); unnumbered {
		if p.Interface = name; name == "" {
			return p, errors.New("give the interface's name, as in interface=eth1,as=65001")
		}
	} else if p.Address, err = parseEndpoint(options[0]); err != nil {
		return p, fmt.Errorf("%w, nor interface=NAME", err)
	}
	seen := map[string]bool{}
	for _, option := range options[1:] {
		key, value, _ := strings.Cut(strings.TrimSpace(option), "=")
		if seen[key] {
			return p, fmt.Errorf("%s is given twice", key)
		}
		switch seen[key] = true; key {
		case "as":
			p.AS, err = parseAS(value)
		case "local":
			p.Local, err = netip.ParseAddr(value)
		case "password-file":
			p.Password, err = readPassword(value)
		case "password":
			err = errors.New("others can read a command line; put it in a file, and give password-file=FILE")
		case "multihop":
			p.Multihop, err = parseHops(value)
		case "ttl-security":
			p.TTLSecurity, err = parseHops(value)
		case "interface":
			err = errors.New("it goes first, in place of the address")
		case "hold-time":
			var s seconds
			err = s.Set(value)
			p.HoldTime = time.Duration(s)
		case "bfd":
			if p.BFD = true; value != "" {
				err = errors.New("it takes no value")
			}
		default:
			return p, fmt.Errorf("%q is not one of as, local, password-file, multihop, ttl-security, hold-time, bfd", key)
		}
		if err != nil {
			return p, fmt.Errorf("%s: %w", key, err)
		}
	}
	if p.AS == 0 {
		return p, errors.New("add the peer's AS number, as in 192.0.2.1,as=65001")
	}
	return p, nil
}

// parseEndpoint reads an address whose port may be left out, and is then BGP's.
func parseEndpoint(text string) (netip.AddrPort, error) {
	if addr, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return netip.AddrPortFrom(addr, 179), nil
	}
	endpoint, err := netip.ParseAddrPort(text)
	if err != nil {
		return endpoint, fmt.Errorf("%q is not an address like 192.0.2.1, 192.0.2.1:179 or [2001:db8::1]:179", text)
	}
	return endpoint, nil
}

func parseHops(text string) (uint8, error) {
	hops, err := strconv.ParseUint(text, 10, 8)
	if err != nil || hops == 0 {
		return 0, errors.New("give 1 to 255 hops")
	}
	return uint8(hops), nil
}

func parseAS(text string) (uint32, error) {
	as, err := strconv.ParseUint(text, 10, 32)
	if err != nil || as == 0 {
		return 0, errors.New("give a number from 1 to 4294967295")
	}
	return uint32(as), nil
}

// readPassword returns a file's one line, without a byte order mark or the
// space around it. No error shows the file's content.
func readPassword(path string) (string, error) {
	const limit = 4 << 10
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return "", err
	}
	password := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if len(data) > limit || password == "" || strings.ContainsAny(password, "\x00\r\n") {
		return "", fmt.Errorf("%q must hold the password alone, on one line, in UTF-8", path)
	}
	return password, nil
}
