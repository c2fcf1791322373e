# Every target compiles with the same flags: changing one recompiles Kubernetes.
export CGO_ENABLED := 0
# go.work is for editors. Builds use go.mod alone, as `go install` does.
export GOWORK := off
# Property tests repeat exactly. RAPID_SEED=0 RAPID_CHECKS=5000 searches further.
export RAPID_SEED ?= 1
GO_BUILD := go build -ldflags='-s -w'
# `make lint` runs go vet; running it here too would analyse Kubernetes twice.
GO_TEST := go test -vet=off
TOOLS ?= $(CURDIR)/bin/tools

.DEFAULT_GOAL := build

.PHONY: build
build: ## Build every binary into bin/
	@test -x bin/basalt-sandbox || echo "The first build compiles Kubernetes: about 10 minutes on 2 cores. Later builds take seconds."
	$(GO_BUILD) -o bin/ ./cmd/...

# The unit tests mostly link, and the first end-to-end tests mostly wait.
.PHONY: test
test: ## Run the unit and end-to-end tests, side by side
	@$(MAKE) --no-print-directory -j 2 test-unit test-e2e

# The compiler and the linker give way to tests that are running.
.PHONY: test-unit
test-unit: build
	$(GO_TEST) -toolexec nice $$(go list ./... | grep -v /test/) ./test/docs ./test/eventschema ./test/virtualtime

# Two packages run at once, in this order. exclusive takes the longest, so it starts first.
# test/e2e itself needs the most CPU, so it starts late, when the unit tests are over.
.PHONY: test-e2e
test-e2e: build
	$(GO_TEST) -count=1 -p 2 -parallel 8 -timeout 30m $(addprefix ./test/e2e/,exclusive standalone topology tutorial) ./test/e2e ./test/e2e/...

# The decisions start no goroutine, and their simulations take minutes under the race detector.
DECISIONS := scheduler/(plan|fit|quota|resources)|controller/(job/lifecycle|incident|incident/stall|incident/attempts)|history/record
RACE_PACKAGES = $$(go list ./services/... ./pkg/... ./internal/service ./internal/outbox | grep -vE '/($(DECISIONS))$$')

# The race detector needs cgo, so this compiles the services' dependencies a second time.
.PHONY: build-race
build-race:
	CGO_ENABLED=1 go list -race -test -export $(RACE_PACKAGES) >/dev/null

# Property tests use one goroutine, so a few cases of each are enough here.
.PHONY: test-race
test-race: build ## Run the services' tests with the race detector
	CGO_ENABLED=1 RAPID_CHECKS=5 $(GO_TEST) -race -timeout 20m $(RACE_PACKAGES)

.PHONY: lint
lint: $(TOOLS)/golangci-lint ## Run go vet and golangci-lint
	go vet ./...
	$(TOOLS)/golangci-lint run ./...

# Files in make/ add their own generators to this target.
.PHONY: generate
generate:: ## Regenerate code, CRDs and reference tables
	cd hack/crdgen && $(GO_BUILD) -o $(TOOLS)/crdgen .
	$(TOOLS)/crdgen

$(TOOLS)/golangci-lint:
	GOBIN=$(TOOLS) go install -ldflags='-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: help
help: ## List the targets
	@grep -hE '^[a-z-]+::?.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 16

include $(wildcard make/*.mk)
