// Package speaker tests what the BGP speaker does only between machines, such as
// BFD and multihop sessions. Network namespaces stand for those, so it needs root.
package speaker
