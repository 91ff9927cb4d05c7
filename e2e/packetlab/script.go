package packetlab

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ovnleak/ovnleak/internal/lab"
)

// script is the arguments of one run of ovn-nbctl, which is one transaction.
type script []string

// add appends a command. Only the spaces in format separate arguments, so a
// value may hold spaces of its own.
func (s *script) add(format string, args ...any) {
	const separator = "\x00"
	command := fmt.Sprintf(strings.Join(strings.Fields(format), separator), args...)
	*s = append(append(*s, "--"), strings.Split(command, separator)...)
}

// routerPort adds a router port.
func (s *script) routerPort(router, port string, networks ...string) {
	s.add("lrp-add %s %s %s", router, port, lab.MAC(port))
	*s = append(*s, networks...)
}

// patch adds the switch port that joins a switch to a router port.
func (s *script) patch(sw, switchPort, routerPort string) {
	s.add("lsp-add %s %s", sw, switchPort)
	s.add("set Logical_Switch_Port %s type=router addresses=router options:router-port=%s", switchPort, routerPort)
}

// localnet adds the switch port that joins a switch to a physical network.
func (s *script) localnet(sw, port, network string) {
	s.add("lsp-add %s %s", sw, port)
	s.add("set Logical_Switch_Port %s type=localnet addresses=unknown options:network_name=%s", port, network)
}

// mark sets keys of a row's external_ids in Neutron's namespace. pairs holds each
// key and then its value.
func (s *script) mark(table, row string, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		s.add("set %s %s external_ids:%q=%q", table, row, "neutron:"+pair[0], pair[1])
	}
}
