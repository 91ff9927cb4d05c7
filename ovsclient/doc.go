// Package ovsclient connects to an OVN database as ovn-nbctl does: with the same
// addresses and certificates, and to a cluster's leader. A [Conn] runs
// transactions, and streams changes.
package ovsclient
