// Package bench holds the benchmarks behind docs/performance.md. `make bench`
// runs them.
//
// Each one times ovnleak and its yardstick turn by turn in one run, and reports
// their ratio, so that the figures mean the same on any machine.
package bench
