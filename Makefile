# make test   every test, with the race detector and on real OVN
# make lint   go vet, gofmt, golangci-lint, and go mod tidy changes nothing
#
# OVN_PREFIX=DIR tests on the OVN installed in DIR. TESTFLAGS go to go test.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
MODULES := $(sort $(dir $(shell find . -name go.mod -not -path '*/testdata/*' -not -path './.*')))

# each runs a command in every module, and fails at the end if any run did.
each = status=0; for module in $(MODULES); do (cd $$module && $(1)) || status=1; done; exit $$status

.PHONY: test lint

test:
	@scripts/setup-ovn.sh || echo 'Tests that need a missing program will be skipped, or fail if CI is set.' >&2
	@($(call each,go test -race -count=1 -json $(TESTFLAGS) ./...)) | go run ./internal/lab/testreport

lint:
	$(call each,go vet ./...)
	@unformatted=$$(gofmt -l .); [[ -z $$unformatted ]] || { echo 'run gofmt -w on:' $$unformatted >&2; exit 1; }
	$(call each,go mod tidy -diff)
	$(call each,$(GOLANGCI_LINT) run --config '$(CURDIR)/.golangci.yml' ./...)
