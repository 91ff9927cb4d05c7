// Package release tests what a release promises: its exported API, the ledgers
// that it wrote, and the ways to install it. The listings and samples, and how
// to add to them, are in internal/release of the main module.
package release
