// Package lab runs real OVN, Open vSwitch and FRR for tests.
//
//	ovn := lab.Start(t, lab.Options{Load: lab.NeutronCloud(t)})
//	nb := ovn.Client(t)
//	// write through nb
//	routes := ovn.Advertised(t, "bgp-lr-main")
//
// It uses the first of these that exists:
//
//  1. the OVN installed under $OVN_PREFIX, which must then be usable;
//  2. OVN 25.03 or later on the PATH;
//  3. Debian trixie's, which scripts/setup-ovn.sh unpacks into $OVNLEAK_CACHE,
//     by default ovnleak under $XDG_CACHE_HOME or ~/.cache.
//
// [StartFRR] adds a BGP peer. [NewNamespace] and [OVN.StartChassis] add a data
// plane, and need root.
//
// A test that needs a missing program or privilege is skipped, or fails when
// $CI is set.
package lab
