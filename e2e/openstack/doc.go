// Package openstack tests "ovnleak serve" with a real OpenStack: Keystone,
// Neutron with its ML2/OVN driver, and the openstack client, all Debian's. OVN
// and its northd are real too. The chassis are only rows of the Southbound
// database, so the tests judge what OVN advertises, and send no packets.
//
// They need root, and scripts/setup-openstack.sh, which "make e2e" runs.
package openstack
