# Each target installs what it lacks. docs/development.md describes them.

FILES ?=
CORPUS ?=
SIGNATURES ?=
LINKS ?=
CALLBACK_URL ?=
FORGE ?=
FORGE_ORG ?=
SOURCE ?=
FUZZTIME ?= 20000x
TEST ?=
FIXTURES ?=
DIST ?= dist
DEBS ?=
PUSH ?=
TAG ?= latest
ARCHITECTURES ?= amd64 arm64
CROSS_SYFT ?=
SUITE ?= $(IMAGE_SUITE)
IMAGE ?= $(DIST)/images/checker.tar
# Programs from outside Debian. Under root, the deep tests' ordinary user must be able to read them.
TOOLS ?= $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/lazaret-dev

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

export CGO_ENABLED := 1

BUILD_PACKAGES := gcc libc6-dev pkg-config libseccomp-dev
PDF_PACKAGES := qpdf poppler-utils poppler-data
TEST_PACKAGES := $(BUILD_PACKAGES) $(PDF_PACKAGES) clamav-daemon clamav-freshclam postgresql dpkg-dev bubblewrap util-linux curl jq openssl \
	chromium python3 strace

# These try the completions, the man page, the exclude patterns and the pre-commit hook.
TEST_PACKAGES += zsh fish groff-base git pre-commit

# The tools that examples/profiles confines, besides Poppler.
CONVERTER_PACKAGES := imagemagick ffmpeg tesseract-ocr ghostscript libimage-exiftool-perl unzip

# The images are made of Debian 13, whatever this machine runs.
IMAGE_SUITE := trixie
IMAGE_PACKAGES := base-files ca-certificates libc6-dev libseccomp-dev $(PDF_PACKAGES) fontconfig fonts-urw-base35 fonts-dejavu-core \
	clamav-daemon clamav-freshclam
IMAGE_DEBS = $(or $(DEBS),$(DIST)/debs)
NATIVE := $(shell go env GOHOSTARCH)
CROSS_COMPILER_amd64 := gcc-x86-64-linux-gnu
CROSS_COMPILER_arm64 := gcc-aarch64-linux-gnu

LINT_VERSION := v2.15.0
RUNSC_VERSION := v0.0.0-20261203234649-79e94b173005
# This gVisor applies no seccomp profile by default, and so allows the namespace wall.
OLD_RUNSC_VERSION := v0.0.0-20260224225140-573d5e7127a8
# The last release, which benchmarks and test-released compare with. Building it takes the history.
RELEASE := 9f44460
RELEASED := $(TOOLS)/lazaret-$(RELEASE)
LINT := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint
RUNSC := $(TOOLS)/runsc-$(RUNSC_VERSION)/runsc
OLD_RUNSC := $(TOOLS)/runsc-$(OLD_RUNSC_VERSION)/runsc
CONDA_TOOLS := $(TOOLS)/qpdf-12-poppler-26
VIEWERS := $(TOOLS)/viewers-pdfium-5-mupdf-1.27-pdfjs-5
OLD_QPDF := $(TOOLS)/qpdf-10
KUBERNETES := $(TOOLS)/kubernetes-1.34-helm-4
GECKODRIVER := $(TOOLS)/geckodriver-0.37
SERVERS := $(TOOLS)/seaweedfs-4-gitea-1
CONDA_SYFT := $(TOOLS)/syft-1.44
SYFT ?= $(or $(shell command -v syft),$(CONDA_SYFT)/bin/syft)
# These are unpacked and not installed, since installing them would start servers or replace Docker's.
UNPACKED := $(TOOLS)/debian
TEST_UNPACKED := $(if $(shell command -v apt-get),$(addprefix $(UNPACKED)/,prometheus docker-registry pgbouncer))
DEEP_UNPACKED := $(addprefix $(UNPACKED)/,runsc runc containerd containernetworking-plugins linux-image-cloud-amd64)
ARM64_KERNEL := $(UNPACKED)/linux-image-cloud-arm64
TEST_ENV = SUITE="$(SUITE)" CORPUS="$(abspath $(CORPUS))" CONDA_TOOLS="$(CONDA_TOOLS)" OLD_QPDF="$(OLD_QPDF)" VIEWERS="$(VIEWERS)" RUNSC="$(RUNSC)" OLD_RUNSC="$(OLD_RUNSC)" KUBERNETES="$(KUBERNETES)" \
	RELEASED="$(RELEASED)" UNPACKED="$(UNPACKED)" IMAGES="$(abspath $(DIST))/images" PATH="$$PATH:$(SERVERS)/bin:$(GECKODRIVER)/bin:$(dir $(abspath $(SYFT)))"

.PHONY: lazaret build images imagetest image-test policy dist run stack up down demo test-tools all-packages deep-tools test test-across-packages test-packages test-api test-deep test-released prove fuzz lint bench clean

build: lazaret
	CGO_ENABLED=0 go -C api build -trimpath -o ../bin/lazaret-api ./cmd/lazaret-api
	CGO_ENABLED=0 go build -trimpath -o bin/lazaret-clamd ./images/cmd/lazaret-clamd
	@scripts/licenses >bin/LICENSES

lazaret:
	@scripts/need $(BUILD_PACKAGES)
	go build -trimpath -o bin/lazaret ./cmd/lazaret

# This machine's architecture is always downloaded, because the build runs its fc-cache.
images: $(if $(SOURCE),$(SYFT))
	$(if $(filter-out amd64 arm64,$(or $(strip $(ARCHITECTURES)),none)),$(error ARCHITECTURES must be amd64, arm64 or both))
	@scripts/need gcc pkg-config $(foreach each,$(filter-out $(NATIVE),$(ARCHITECTURES)),$(CROSS_COMPILER_$(each)))
	$(if $(DEBS),,for each in $(sort $(NATIVE) $(ARCHITECTURES)); do \
		scripts/debs -s $(IMAGE_SUITE) -a $$each "$(IMAGE_DEBS)/$$each" $(IMAGE_PACKAGES) || exit; \
	done)
	for each in $(sort $(ARCHITECTURES)); do scripts/programs $$each "$(IMAGE_DEBS)/$$each" "$(DIST)/programs/$$each" || exit; done
	go run ./images/cmd/lazaret-images --debs "$(IMAGE_DEBS)" --programs "$(DIST)/programs" --out "$(DIST)/images" \
		--push "$(PUSH)" --tag "$(TAG)" $(if $(SOURCE),--syft "$(SYFT)" $(if $(CROSS_SYFT),--syft "$(CROSS_SYFT)")) $(sort $(ARCHITECTURES))

imagetest: $(RUNSC)
	@scripts/need $(BUILD_PACKAGES)
	go build -trimpath -tags seccomp -o bin/ ./images/cmd/lazaret-imagetest
	ln -sf "$(RUNSC)" bin/runsc

# What is pushed must run on every node.
image-test: ARCHITECTURES = $(if $(PUSH),amd64 arm64,$(NATIVE))
image-test: images imagetest
	$(SUDO) bin/lazaret-imagetest --runsc bin/runsc --api "$(DIST)/images/api.tar" --clamd "$(DIST)/images/clamd.tar" \
		--junit "$(DIST)/image-test.xml" $(if $(CORPUS),--corpus "$(CORPUS)") "$(IMAGE)"

# docs/releases.md describes these. Each checks VERSION, REGISTRY and KEY before it installs anything.
.PHONY: release release-files test-release
CONDA_COSIGN := $(TOOLS)/cosign-3.0
COSIGN := $(CONDA_COSIGN)/bin/cosign

release:
	@scripts/release-check "$(VERSION)" "$(REGISTRY)" "$(KEY)"
	@$(MAKE) -s "$(COSIGN)" "$(SYFT)"
	@COSIGN="$(abspath $(COSIGN))" SYFT="$(abspath $(SYFT))" scripts/release "$(VERSION)" "$(REGISTRY)" "$(KEY)" "$(DIST)"

release-files:
	@scripts/release-check "$(VERSION)" "$(REGISTRY)"
	@scripts/need $(BUILD_PACKAGES) dpkg-dev jq $(foreach each,$(filter-out $(NATIVE),amd64 arm64),$(CROSS_COMPILER_$(each)))
	@$(if $(SOURCE),$(MAKE) -s "$(SYFT)")
	$(if $(DEBS),,for each in amd64 arm64; do scripts/debs -s $(IMAGE_SUITE) -a $$each "$(IMAGE_DEBS)/$$each" $(IMAGE_PACKAGES) || exit; done)
	@scripts/release-build "$(VERSION)" "$(REGISTRY)" "$(IMAGE_DEBS)" "$(DIST)/unsigned" $(if $(SOURCE),"$(SYFT)" $(if $(CROSS_SYFT),"$(CROSS_SYFT)"))

# The test has no network but its own loopback, so all that it needs is fetched first.
test-release: $(UNPACKED)/docker-registry $(COSIGN) $(KUBERNETES) $(SYFT)
	@scripts/need $(BUILD_PACKAGES) $(PDF_PACKAGES) dpkg-dev jq git iproute2 $(foreach each,$(filter-out $(NATIVE),amd64 arm64),$(CROSS_COMPILER_$(each)))
	$(if $(DEBS),,for each in amd64 arm64; do scripts/debs -s $(IMAGE_SUITE) -a $$each "$(IMAGE_DEBS)/$$each" $(IMAGE_PACKAGES) || exit; done)
	for module in . api tests; do go -C $$module mod download || exit; done
	$(TEST_ENV) TOOLS="$(TOOLS)" COSIGN="$(abspath $(COSIGN))" DEBS="$(abspath $(IMAGE_DEBS))" unshare $(if $(SUDO),--map-current-user --keep-caps) --net \
		sh -c 'PATH=$$PATH:/usr/sbin ip link set lo up && $(if $(SUDO),setpriv --inh-caps=-all) scripts/gotest tests -count=1 -timeout 1h -tags deep -run TestTheDocumentedRelease -v ./release'

policy: lazaret
	for name in $$(basename -s .toml profiles/*.toml); do bin/lazaret profile show --as-written $$name >docs/policy/$$name.txt || exit; done

dist: build
	@scripts/need dpkg-dev
	scripts/dist bin "$(DIST)" $(NATIVE) ""

# Most samples are there to be refused, which is exit code 1.
run: lazaret
	@scripts/need $(PDF_PACKAGES)
	@bin/lazaret check $(or $(FILES),samples || [ $$? = 1 ])

stack:
	@go build -o bin/stack ./cmd/lazaret-stack

up demo: build stack $(if $(FORGE),$(SYFT))
	@scripts/need $(PDF_PACKAGES) clamav-daemon
	@SIGNATURES="$(SIGNATURES)" LINKS="$(LINKS)" CALLBACK_URL="$(CALLBACK_URL)" FORGE="$(FORGE)" FORGE_ORG="$(FORGE_ORG)" \
		PATH="$(if $(FORGE),$(dir $(abspath $(SYFT))):)$$PATH" bin/stack $@

down: stack
	@bin/stack down

test-tools: $(TEST_UNPACKED)
	@scripts/need $(TEST_PACKAGES)

# With these, no other target has anything to install with apt-get, and so several can run at once.
all-packages: test-tools
	@scripts/need $(CONVERTER_PACKAGES)
	@scripts/need shellcheck unzip git fontconfig qemu-system-x86 qemu-system-arm cpio iproute2 nftables firefox-esr webkit2gtk-driver xvfb \
		$(foreach each,$(filter-out $(NATIVE),$(ARCHITECTURES)),$(CROSS_COMPILER_$(each)))

deep-tools: all-packages imagetest $(VIEWERS)/node_modules $(OLD_RUNSC) $(CONDA_TOOLS) $(OLD_QPDF) $(KUBERNETES) $(SERVERS) $(GECKODRIVER) $(DEEP_UNPACKED) $(ARM64_KERNEL)
	$(MAKE) images SOURCE=on

test: test-tools
	@$(MAKE) --no-print-directory --jobs=3 --keep-going test-across-packages test-packages test-api

# Many tests wait for a timer, so these three run side by side.
test-across-packages:
	$(TEST_ENV) MAKEFLAGS= go -C tests test -timeout 30m -parallel 3 ./...

test-packages:
	$(TEST_ENV) MAKEFLAGS= go test -p 1 ./...

test-api:
	$(TEST_ENV) MAKEFLAGS= go -C api test ./...

test-deep: fuzz deep-tools
	PATH="$(CONDA_TOOLS)/bin:$$PATH" go test -count=1 ./profiles ./tools/pdf
	$(TEST_ENV) scripts/gotest . -count=1 -tags deep -run '^TestDeep' -v ./tools/pdf
	$(TEST_ENV) scripts/gotest tests -count=1 -p 1 -timeout 45m -tags deep -run '^TestDeep' -v . ./chart ./cluster
	$(TEST_ENV) scripts/gotest api -count=1 -parallel 12 -tags deep -run '^TestDeep' -v ./internal/service

test-released: test-tools $(RELEASED)
	$(TEST_ENV) scripts/gotest tests -count=1 -tags deep -run '^TestReleased' -v . $(if $(FIXTURES),-args -fixtures "$(abspath $(FIXTURES))")

prove: $(if $(findstring TestDeep,$(TEST)),deep-tools,test-tools)
	@$(TEST_ENV) scripts/prove $(TEST)

fuzz:
	@scripts/need $(BUILD_PACKAGES)
	@scripts/fuzz $(FUZZTIME)

lint: $(LINT)
	@scripts/need $(BUILD_PACKAGES) shellcheck
	for module in . api tests; do \
		(cd $$module && go vet -tags deep,seccomp ./... && $(LINT) run && go mod tidy -diff) || exit; \
	done
	for file in $$(find . -name '*.c'); do \
		gcc -O1 -Wall -Wextra -Wno-unused-parameter -Werror -c -o /dev/null $$file || exit; \
	done
	shellcheck .ci/run scripts/* internal/stack/test-signatures images/machine/start-clamd images/machine/debian/*

bench: $(RUNSC) $(RELEASED)
	@scripts/need $(TEST_PACKAGES) time
	scripts/gotest tests -run '^$$' -bench Launch -benchtime 2000x .
	scripts/gotest tests -run '^$$' -bench RunCommand -benchtime 500x .
	scripts/gotest tests -run '^$$' -bench Service -benchtime 200x .
	$(TEST_ENV) scripts/gotest tests -run '^$$' -bench Pictures -benchtime 31x .
	$(TEST_ENV) scripts/gotest tests -timeout 1h -run '^$$' -bench 'Check(Each|All|Growth|Released)|API(Uploads|Small)' -benchtime 5x .
	$(TEST_ENV) scripts/gotest tests -timeout 1h -run '^$$' -bench 'Backlog|Hostile|CheckMemory|Throughput|GVisorCheck|APISlow' -benchtime 1x .
	$(TEST_ENV) scripts/gotest tests -timeout 1h -run '^$$' -bench Disarm -benchtime 3x .
	$(TEST_ENV) scripts/gotest tests -run '^$$' -bench GVisorReady -benchtime 9x .
	scripts/gotest api -run '^$$' -bench . -benchtime 500x ./internal/service

# Under emulation, this is too long for CI.
.PHONY: test-machine
test-machine: test-tools
	@scripts/need qemu-system-x86 e2fsprogs
	$(TEST_ENV) scripts/gotest tests -count=1 -timeout 1h -tags deep -run '^TestMachine' -v .

COMPOSE := $(TOOLS)/docker-compose-5
TEST_ENV += COMPOSE="$(COMPOSE)"
deep-tools: $(COMPOSE)
$(COMPOSE): PACKAGES := docker-compose=5

clean:
	rm -rf bin dist

$(LINT):
	CGO_ENABLED=0 GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(RUNSC):
	@scripts/need gcc unzip
	scripts/runsc "$(abspath $(@D))" $(RUNSC_VERSION)

$(RELEASED):
	rm -rf $@.new && mkdir -p $@.new && git archive $(RELEASE) | tar -x -C $@.new
	$(MAKE) -C $@.new build
	mv $@.new/bin $@ && rm -r $@.new

$(OLD_RUNSC):
	CGO_ENABLED=0 GOBIN=$(@D) go install gvisor.dev/gvisor/runsc@$(OLD_RUNSC_VERSION)

$(CONDA_TOOLS): PACKAGES := qpdf=12 poppler=26
$(OLD_QPDF): PACKAGES := qpdf=10.6.3
$(KUBERNETES): PACKAGES := kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 kubernetes-helm=4 etcd coredns actionlint
$(SERVERS): PACKAGES := seaweedfs=4 gitea=1
$(GECKODRIVER): PACKAGES := geckodriver=0.37
$(CONDA_SYFT)/bin/syft: | $(CONDA_SYFT) ;
$(CONDA_SYFT): PACKAGES := syft=1.44
$(CONDA_COSIGN)/bin/cosign: | $(CONDA_COSIGN) ;
$(CONDA_COSIGN): PACKAGES := cosign=3.0.4
$(VIEWERS): PACKAGES := pypdfium2=5 pymupdf=1.27 nodejs=22
$(VIEWERS)/node_modules: | $(VIEWERS)
	PATH="$(VIEWERS)/bin:$$PATH" npm install --silent --ignore-scripts --omit=optional --prefix $(VIEWERS) pdfjs-dist@5 || { rm -rf $@; exit 1; }
$(CONDA_TOOLS) $(OLD_QPDF) $(VIEWERS) $(KUBERNETES) $(SERVERS) $(GECKODRIVER) $(CONDA_SYFT) $(COMPOSE) $(CONDA_COSIGN):
	@command -v micromamba >/dev/null || { echo "error: micromamba is not on PATH, and is needed to install $(PACKAGES)" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $@ --override-channels --channel conda-forge $(PACKAGES) || { rm -rf $@; exit 1; }

# It needs two libraries that a machine may lack.
$(UNPACKED)/pgbouncer:
	scripts/debs $@.debs pgbouncer
	for deb in $@.debs/pgbouncer_* $@.debs/libc*ares* $@.debs/libevent*; do dpkg-deb --extract $$deb $@.new || exit; done
	rm -r $@.debs && mv $@.new $@

# The kernel's package only depends on the one that holds it.
$(ARM64_KERNEL): DEBS_FLAGS := -s $(IMAGE_SUITE) -a arm64
$(UNPACKED)/%:
	scripts/debs $(DEBS_FLAGS) $@.debs $*
	dpkg-deb --extract $@.debs/$(patsubst linux-image-%,linux-image-[0-9]*,$*)_*.deb $@.new
	rm -r $@.debs && mv $@.new $@
