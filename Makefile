# make test   every test, with the race detector and on real OVN
# make bench  the benchmarks, or those that match BENCH; see docs/performance.md
# make lab    real packets from a BGP leaf to VMs, told as a story; see docs/lab.md
# make lint   go vet, gofmt, golangci-lint, and go mod tidy changes nothing
#
# OVN_PREFIX=DIR tests on the OVN installed in DIR. TESTFLAGS go to go test.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
BENCH ?= .
BENCHTIME ?= 7x
BENCHED = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func Benchmark' .)))
MODULES := $(sort $(dir $(shell find . -name go.mod -not -path '*/testdata/*' -not -path './.*')))

# each runs a command in every module, and fails at the end if any run did.
each = status=0; for module in $(MODULES); do (cd $$module && $(1)) || status=1; done; exit $$status

.PHONY: test lint bench lab

test:
	@scripts/setup-ovn.sh || echo 'Tests that need a missing program will be skipped, or fail if CI is set.' >&2
	@($(call each,go test -race -count=1 -json $(TESTFLAGS) ./...)) | go run ./internal/lab/testreport

# ovn-nbctl's command line is as long as the stack's limit allows.
bench:
	@scripts/setup-ovn.sh
	ulimit -s hard; go test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) -timeout 0 $(BENCHED)

# With CI set, a lab that cannot run says what it needs, and does not skip.
lab:
	@scripts/setup-ovn.sh
	@CI=true go test -C internal/packetlab -run '^TestStory$$' -failfast -story

lint:
	$(call each,go vet ./...)
	@unformatted=$$(gofmt -l .); [[ -z $$unformatted ]] || { echo 'run gofmt -w on:' $$unformatted >&2; exit 1; }
	$(call each,go mod tidy -diff)
	$(call each,$(GOLANGCI_LINT) run --config '$(CURDIR)/.golangci.yml' ./...)
