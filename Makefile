# Each target installs what it lacks. docs/development.md describes them.

FILES ?=
CORPUS ?=
SIGNATURES ?=
FUZZTIME ?= 20000x
# Programs from outside Debian. Under root, the deep tests' ordinary user must be able to read them.
TOOLS ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/lazaret-dev

export CGO_ENABLED := 1

BUILD_PACKAGES := gcc libc6-dev pkg-config libseccomp-dev
PDF_PACKAGES := qpdf poppler-utils poppler-data
TEST_PACKAGES := $(BUILD_PACKAGES) $(PDF_PACKAGES) clamav-daemon postgresql bubblewrap util-linux curl jq

LINT_VERSION := v2.15.0
RUNSC_VERSION := v0.0.0-20260224225140-573d5e7127a8
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint
RUNSC := $(TOOLS)/runsc-$(RUNSC_VERSION)/runsc
CONDA_TOOLS := $(TOOLS)/qpdf-12-poppler-26

.PHONY: lazaret build run stack up down demo test test-deep fuzz lint bench clean

build: lazaret
	CGO_ENABLED=0 go -C api build -trimpath -o ../bin/lazaret-api ./cmd/lazaret-api

lazaret:
	@scripts/need $(BUILD_PACKAGES)
	go build -trimpath -o bin/lazaret ./cmd/lazaret

# Most samples are there to be refused, which is exit code 1.
run: lazaret
	@scripts/need $(PDF_PACKAGES)
	@bin/lazaret check $(or $(FILES),samples || [ $$? = 1 ])

stack:
	@go build -o bin/stack ./tests/stack/cmd/stack

up demo: build stack
	@scripts/need $(PDF_PACKAGES) clamav-daemon
	@SIGNATURES="$(SIGNATURES)" bin/stack $@

down: stack
	@bin/stack down

test:
	@scripts/need $(TEST_PACKAGES)
	go test -timeout 30m ./...
	go -C api test ./...

test-deep: fuzz $(RUNSC) $(CONDA_TOOLS)/bin/pdftoppm
	@scripts/need $(TEST_PACKAGES) git
	PATH="$(CONDA_TOOLS)/bin:$$PATH" go test -count=1 ./profiles ./tools
	CORPUS="$(abspath $(CORPUS))" CONDA_TOOLS="$(CONDA_TOOLS)" RUNSC="$(RUNSC)" \
		go test -count=1 -timeout 30m -tags deep -run '^TestDeep' -v ./tests

fuzz:
	@scripts/need $(BUILD_PACKAGES)
	@scripts/fuzz $(FUZZTIME)

lint: $(LINT)
	@scripts/need $(BUILD_PACKAGES) shellcheck
	for module in . api; do \
		(cd $$module && go vet -tags deep ./... && $(LINT) run && go mod tidy -diff) || exit; \
	done
	for file in $$(find . -name '*.c'); do \
		gcc -O1 -Wall -Wextra -Wno-unused-parameter -Werror -c -o /dev/null $$file || exit; \
	done
	shellcheck .ci/run scripts/*

bench:
	@scripts/need $(TEST_PACKAGES)
	go test -run '^$$' -bench Launch -benchtime 2000x ./tests
	go test -run '^$$' -bench Service -benchtime 200x ./tests
	go -C api test -run '^$$' -bench . -benchtime 500x ./internal/server

clean:
	rm -rf bin

$(LINT):
	CGO_ENABLED=0 GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(RUNSC):
	CGO_ENABLED=0 GOBIN=$(@D) go install gvisor.dev/gvisor/runsc@$(RUNSC_VERSION)

$(CONDA_TOOLS)/bin/pdftoppm:
	@command -v micromamba >/dev/null || { echo "error: the deep tests need micromamba on PATH" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(CONDA_TOOLS) --override-channels --channel conda-forge qpdf=12 poppler=26
