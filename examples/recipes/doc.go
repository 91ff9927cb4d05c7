// Package recipes holds, as tests, the code of docs/embedding.md: how ovn-kubernetes, kube-ovn
// and Incus would each embed the library, and test that.
package recipes
