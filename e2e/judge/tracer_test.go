package judge

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ovnleak/ovnleak/internal/lab"
)

type frameKind int

const (
	data     frameKind = iota
	question           // an ARP request or a neighbour solicitation
	answer             // to a question
	noise              // what a router makes of its own accord, such as an ICMP error
)

// A frame is as much of a packet as the judge needs to hand it on.
type frame struct {
	kind           frameKind
	ethSrc, ethDst string
	src, dst       netip.Addr // in a question or an answer, who asks and what for
}

// microflow describes the frame to ovn-trace.
func (f frame) microflow(inport string) string {
	var rest string
	switch {
	case f.kind == data && f.dst.Is4():
		rest = fmt.Sprintf("ip4.src == %v && ip4.dst == %v && ip.ttl == 8 && udp.src == 4000 && udp.dst == 4000", f.src, f.dst)
	case f.kind == data:
		rest = fmt.Sprintf("ip6.src == %v && ip6.dst == %v && ip.ttl == 8 && udp.src == 4000 && udp.dst == 4000", f.src, f.dst)
	case f.kind == question && f.dst.Is4():
		rest = fmt.Sprintf("arp.op == 1 && arp.sha == %s && arp.spa == %v && arp.tpa == %v", f.ethSrc, f.src, f.dst)
	case f.kind == question:
		group := netip.MustParseAddr("ff02::1:ff00:0").As16()
		copy(group[13:], f.dst.AsSlice()[13:])
		rest = fmt.Sprintf("nd_ns && nd.sll == %s && ip6.src == %v && ip6.dst == %v && nd.target == %v", f.ethSrc, f.src, netip.AddrFrom16(group), f.dst)
	case f.dst.Is4():
		rest = fmt.Sprintf("arp.op == 2 && arp.sha == %s && arp.tha == %s && arp.spa == %v && arp.tpa == %v", f.ethSrc, f.ethDst, f.dst, f.src)
	default:
		rest = fmt.Sprintf("nd_na && nd.tll == %s && ip6.src == %v && ip6.dst == %v && nd.target == %[2]v", f.ethSrc, f.dst, f.src)
	}
	return fmt.Sprintf("inport == %q && eth.src == %s && eth.dst == %s && %s", inport, f.ethSrc, f.ethDst, rest)
}

// ask returns the question for an address. from counts only for IPv4.
func ask(mac string, from, target netip.Addr) frame {
	if target.Is4() {
		return frame{question, mac, "ff:ff:ff:ff:ff:ff", from, target}
	}
	t := target.As16()
	return frame{question, mac, net.HardwareAddr{0x33, 0x33, 0xff, t[13], t[14], t[15]}.String(), linkLocal(mac), target}
}

func linkLocal(mac string) netip.Addr {
	m, _ := net.ParseMAC(mac)
	return netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
}

// An output is a frame that leaves a router or a switch.
type output struct {
	frame
	port, portType string
	peer           string // the port of another router or switch that it then enters, if any
}

// A pass is one way in which a router or switch can deal with a frame.
type pass struct {
	outputs []output
	asksFor netip.Addr // the next hop whose MAC address a router lacks
}

// A tracer is an ovn-trace that has read the Southbound database once, and answers on a socket.
type tracer struct {
	t    *testing.T
	conn net.Conn
	in   *json.Decoder
}

// startTracer starts one, which takes every connection for established. It ends
// with [tracer.stop], or else with the database.
func startTracer(t *testing.T, ovn *lab.OVN) *tracer {
	socket := filepath.Join(ovn.Dir, fmt.Sprint("trace", time.Now().UnixNano()))
	args := []string{"--db=" + ovn.SB, "--detach", "--no-chdir", "--unixctl=" + socket, "--no-friendly-names"}
	cmd := exec.CommandContext(t.Context(), lab.Tool(t, "ovn-trace"), args...)
	cmd.Env = []string{"LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"), "OVS_SYSLOG_METHOD=null", "OVN_RUNDIR=" + ovn.Dir, "OVS_RUNDIR=" + ovn.Dir}
	said, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", said)
	conn, err := net.Dial("unix", socket)
	require.NoError(t, err)
	return &tracer{t, conn, json.NewDecoder(conn)}
}

func (tr *tracer) call(method string, params ...string) string {
	require.NoError(tr.t, tr.conn.SetDeadline(time.Now().Add(time.Minute)))
	require.NoError(tr.t, json.NewEncoder(tr.conn).Encode(struct {
		ID     int      `json:"id"`
		Method string   `json:"method"`
		Params []string `json:"params"`
	}{1, method, append([]string{}, params...)}))
	var reply struct{ Result, Error string }
	require.NoError(tr.t, tr.in.Decode(&reply), params)
	require.Empty(tr.t, reply.Error, params)
	return reply.Result
}

func (tr *tracer) stop() {
	tr.call("exit")
	require.NoError(tr.t, tr.conn.Close())
}

// passes returns each way in which the router or switch of inport can deal with a frame.
func (tr *tracer) passes(inport string, f frame) (all []pass) {
	// ovn-trace picks one of several next hops at random. So many tries
	// miss one in six with a chance of less than one in a billion.
	for range 128 {
		summary := tr.call("trace", "--summary", f.microflow(inport))
		require.True(tr.t, strings.HasPrefix(summary, "# "), "%s: %s", f.microflow(inport), summary)
		p, chose, own := readSummary(summary, f)
		if !slices.ContainsFunc(all, func(q pass) bool { return p.asksFor == q.asksFor && slices.Equal(p.outputs, q.outputs) }) {
			all = append(all, p)
			if *only >= 0 {
				tr.t.Logf("%s\n%s", f.microflow(inport), own)
			}
		}
		if !chose {
			break
		}
	}
	return all
}

var (
	assignment = regexp.MustCompile(`^(\S+) (=|<->) (\S+);$`)
	outputTo   = regexp.MustCompile(`^/\* output to "(.*)", type "(.*)" \*/`)
	ingress    = regexp.MustCompile(`^ingress\(dp=".*", inport="(.*)"\)`)
)

// A scope is the packet inside one pair of a summary's braces.
type scope struct {
	kind   frameKind
	fields map[string]string // by name, registers too
}

// readSummary follows the actions of the first router or switch in a summary. It also
// reports whether that made a random choice, and returns the lines that it read.
func readSummary(summary string, f frame) (p pass, chose bool, own string) {
	stack := []scope{{f.kind, map[string]string{"eth.src": f.ethSrc, "eth.dst": f.ethDst, "ip4.dst": f.dst.String(), "ip6.dst": f.dst.String()}}}
	var read strings.Builder
	afterOutput, skipping := false, 0
	for whole := range strings.Lines(summary) {
		line := strings.TrimSpace(whole)
		opens, closes := strings.HasSuffix(line, " {"), strings.HasPrefix(line, "}")
		if m := ingress.FindStringSubmatch(line); m != nil && afterOutput {
			p.outputs[len(p.outputs)-1].peer = m[1]
		} else if skipping == 0 {
			read.WriteString(whole)
			top := &stack[len(stack)-1]
			switch m := outputTo.FindStringSubmatch(line); {
			case m != nil:
				out := output{frame: top.frame(f), port: m[1], portType: m[2]}
				p.outputs, afterOutput = append(p.outputs, out), true
				continue
			case opens:
				chose = chose || strings.HasPrefix(line, "select:")
				stack = append(stack, top.enter(strings.TrimSuffix(line, " {")))
			case closes:
				stack = stack[:len(stack)-1]
			default:
				if top.do(line); f.kind == data && top.target().IsValid() {
					p.asksFor = top.target()
				}
			}
			afterOutput = false
			continue
		}
		if afterOutput = false; opens {
			skipping++
		} else if closes {
			skipping--
		}
	}
	// A router that asks also outputs the packet, but only for ovn-controller to hold it.
	p.outputs = slices.DeleteFunc(p.outputs, func(o output) bool { return o.kind == noise || o.kind == data && p.asksFor.IsValid() })
	return p, chose, read.String()
}

func (s scope) enter(action string) scope {
	s.fields = maps.Clone(s.fields)
	switch action {
	case "arp", "nd_ns":
		s.kind = question
	case "nd_na", "nd_na_router":
		s.kind, s.fields["eth.dst"] = answer, s.fields["eth.src"]
	case "icmp4", "icmp6", "icmp4_error", "icmp6_error", "tcp_reset", "reject":
		s.kind = noise
	}
	return s
}

func (s *scope) do(action string) {
	m := assignment.FindStringSubmatch(action)
	if m == nil {
		return
	}
	value, isField := s.fields[m[3]]
	if !isField {
		value = m[3]
	}
	if m[2] == "<->" {
		s.fields[m[3]] = s.fields[m[1]]
	}
	if s.fields[m[1]] = value; action == "arp.op = 2;" {
		s.kind = answer
	}
}

// target returns the address that a router has put in a question of its own.
func (s scope) target() netip.Addr {
	target, _ := netip.ParseAddr(s.fields["arp.tpa"] + s.fields["nd.target"])
	return target
}

// frame returns what has become of the frame that entered.
func (s scope) frame(entered frame) frame {
	if entered.kind == data && s.kind == question {
		from, _ := netip.ParseAddr(s.fields["arp.spa"])
		return ask(s.fields["eth.src"], from, s.target())
	}
	return frame{s.kind, s.fields["eth.src"], s.fields["eth.dst"], entered.src, entered.dst}
}
