// Package bench holds the benchmarks behind docs/performance.md. `make bench`
// runs them.
//
// Each one times ovnleak and its yardstick turn by turn in one run, and reports
// their ratio, so that the figures mean the same on any machine.
//
// Those named BenchmarkTarget... measure the product's targets on a cloud shaped
// like Neutron's, in both deliveries, and most of them drive the real command.
// They read /proc, so they need Linux. To run one on a smaller cloud:
//
//	go test -C e2e/bench -run '^$' -bench TargetREST/handoff -benchtime 1x -networks 500
//
// The other flags are -cache, -advertise, -window, -idle and -ovnleak; see main_test.go.
package bench
