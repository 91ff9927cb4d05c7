#!/usr/bin/env bash
# Fails if a test was skipped while $CI is set. gotestsum runs it after the
# tests, and gives it the count.
set -euo pipefail

if [[ -n ${CI:-} ]] && ((TESTS_SKIPPED > 0)); then
	echo "no test may be skipped while CI is set, and $TESTS_SKIPPED were" >&2
	exit 1
fi
