# make test   the main module, on the fake and on real OVN; it needs no root
# make e2e    the other modules: packet labs, OpenStack, chaos, release checks and examples; it needs root,
#             and either micromamba or a kube-apiserver and an etcd
# make bench  the benchmarks, or those that match BENCH; see docs/performance.md
# make lab    real packets from a BGP leaf to VMs, told as a story; see docs/lab.md
# make dist   an archive of the command, the manual, the units and the alert rules, for $GOOS and $GOARCH
# make lint   go vet, gofmt, golangci-lint, and go mod tidy changes nothing
#
# Tests run with the race detector. OVN_PREFIX=DIR tests on the OVN installed in DIR.
# TESTFLAGS go to go test.

SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c

GOLANGCI_LINT ?= $(shell scripts/golangci-lint.sh)
DIST ?= dist
DIST_ENV ?= CGO_ENABLED=0 GOFLAGS=-trimpath
BENCH ?= .
BENCHTIME ?= 7x
BENCHED = $(sort $(dir $(shell grep -rl --include='*_test.go' '^func Benchmark' .)))
MODULES := $(sort $(dir $(shell find . -name go.mod -not -path '*/testdata/*' -not -path './.*')))

# Compiling is most of a first run. So the tests, what they build and the linters
# all build one way, and share it. Large dependencies go unoptimised.
QUICK := k8s.io sigs.k8s.io google.golang.org github.com/google/gnostic-models
CHECKED := CGO_CFLAGS=-O0 GORACE=atexit_sleep_ms=0 GOFLAGS="-race -trimpath -gcflags=all=-dwarf=false $(QUICK:%='-gcflags=%/...=-N -l -dwarf=false')"

# each runs a command in each of some folders, and fails at the end if any run did.
each = status=0; for module in $(1); do (cd $$module && $(2)) || status=1; done; exit $$status

.PHONY: test e2e lint bench lab dist

test: TESTED = ./
test: NEEDED = ovn
e2e: TESTED = $(filter-out ./,$(MODULES))
e2e: NEEDED = ovn kubernetes openstack
test e2e:
	@for needed in $(NEEDED); do scripts/setup-$$needed.sh || \
		echo 'Tests that need a missing program will be skipped, or fail if CI is set.' >&2; done
	@gotestsum=$$(scripts/gotestsum.sh); $(call each,$(TESTED),$(CHECKED) "$$gotestsum" --format-hide-empty-pkg \
		--post-run-command '$(CURDIR)/scripts/no-skips.sh' -- -vet=off -count=1 -timeout 30m $(TESTFLAGS) ./...)

# ovn-nbctl's command line is as long as the stack's limit allows.
bench:
	@scripts/setup-ovn.sh
	@scripts/setup-openstack.sh || echo 'The benchmark that needs OpenStack will be skipped.' >&2
	@ulimit -s hard; $(call each,$(BENCHED),go test -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) -timeout 0)

# With CI set, a lab that cannot run says what it needs, and does not skip.
lab:
	@scripts/setup-ovn.sh
	@CI=true go test -C e2e/packetlab -run '^TestStory$$' -failfast -story

# The command is static, so the archive suits any distribution.
dist:
	@name=ovnleak-$$(git describe --always --dirty 2>/dev/null || echo devel)-$$(go env GOOS)-$$(go env GOARCH); \
	stage='$(DIST)'/$$name; trap 'rm -rf "$$stage"' EXIT; \
	mkdir -p "$$stage/docs"; cp README.md CONTRIBUTING.md "$$stage"; cp docs/*.md "$$stage/docs"; \
	cp --parents monitoring/alerts.yaml systemd/* "$$stage"; \
	find examples -regextype egrep -regex '.*\.(go|mod|sum|md|sql|yaml)' -exec cp --parents -t "$$stage" {} +; \
	$(DIST_ENV) go build -o "$$stage/" ./cmd/ovnleak; \
	tar -C '$(DIST)' --owner=0 --group=0 -czf "$$stage.tar.gz" "$$name"; \
	(cd '$(DIST)' && sha256sum "$$name.tar.gz") > "$$stage.tar.gz.sha256"; \
	echo "$$stage.tar.gz"

# The other modules come first, so that make e2e finds them compiled.
lint:
	@unformatted=$$(gofmt -l .); [[ -z $$unformatted ]] || { echo 'run gofmt -w on:' $$unformatted >&2; exit 1; }
	@linter='$(GOLANGCI_LINT)'; $(call each,$(filter-out ./,$(MODULES)) ./,echo "lint $$module" && go mod tidy -diff && \
		$(CHECKED) go vet ./... && $(CHECKED) "$$linter" run --config '$(CURDIR)/.golangci.yml' ./...)
