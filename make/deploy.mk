VERSION ?= $(shell sed -n 's/^appVersion: //p' deploy/charts/basalt/Chart.yaml)
REGISTRY ?= ghcr.io/basalt-sh
DOCKER_BUILD ?= docker build
# Where .ci/install-deploy puts its programs. Those on PATH serve as well.
DEPLOY_TOOLS ?= /opt/basalt/deploy
WITH_DEPLOY_TOOLS := PATH="$(DEPLOY_TOOLS)/bin:$$PATH"
DEPLOY_TEST := $(WITH_DEPLOY_TOOLS) BASALT_TEST_DEPLOY=true $(GO_TEST) -count=1 -v -timeout 20m

generate::
	go run ./hack/chartschemas

# IMAGE_FLAGS=--target=prebuilt takes the programs from bin/ instead of compiling them.
.PHONY: images
images: ## Build the images that the charts install
	for program in admission controller eventwatch history scheduler setup; do \
	  $(DOCKER_BUILD) -f deploy/Dockerfile --build-arg PROGRAM=$$program -t $(REGISTRY)/basalt-$$program:$(VERSION) $(IMAGE_FLAGS) . || exit; \
	done

HOST_PLATFORM = $(shell go env GOHOSTOS)_$(shell go env GOHOSTARCH)
PLATFORM ?= $(HOST_PLATFORM)
DIST ?= dist
DIST_NAME = basalt_$(VERSION)_$(PLATFORM)
DIST_BIN = $(if $(filter $(HOST_PLATFORM),$(PLATFORM)),bin,bin/$(PLATFORM))

.PHONY: dist
dist: ## Archive the binaries and examples in dist/, for this machine or PLATFORM=darwin_arm64
	GOOS=$(firstword $(subst _, ,$(PLATFORM))) GOARCH=$(lastword $(subst _, ,$(PLATFORM))) $(GO_BUILD) -o $(DIST_BIN)/ ./cmd/...
	rm -rf $(DIST)/$(DIST_NAME) && mkdir -p $(DIST)/$(DIST_NAME)
	cp -R $(addprefix $(DIST_BIN)/,$(filter-out basalt-setup,$(notdir $(wildcard cmd/*)))) LICENSE README.md docs examples $(DIST)/$(DIST_NAME)
	tar -C $(DIST) -czf $(DIST)/$(DIST_NAME).tar.gz $(DIST_NAME)
	rm -r $(DIST)/$(DIST_NAME)

# Each chart takes its image tag from its own appVersion, so a copy of them all gets the release's version.
.PHONY: dist-charts
dist-charts: ## Package the charts in dist/charts/
	rm -rf $(DIST)/charts && mkdir -p $(DIST)/charts/source
	for chart in basalt admission controller eventwatch history scheduler; do cp -RL deploy/charts/$$chart $(DIST)/charts/source; done
	find $(DIST)/charts/source -name Chart.yaml -exec sed -E -i.old 's/^(version|appVersion): .*/\1: $(VERSION)/' {} +
	find $(DIST)/charts/source -name Chart.yaml.old -delete
	$(WITH_DEPLOY_TOOLS) helm package -d $(DIST)/charts $(DIST)/charts/source/*
	rm -r $(DIST)/charts/source

.PHONY: test-charts
test-charts: last-release ## Check the charts, their NATS configuration and the release workflow, without a cluster
	$(WITH_DEPLOY_TOOLS) actionlint
	$(WITH_RELEASE) $(DEPLOY_TEST) ./test/charts

.PHONY: test-compose
test-compose: build $(TOOLS)/nats-server ## Run the Compose stack in a Docker of its own (Linux, root)
	$(DEPLOY_TEST) ./test/compose

.PHONY: test-images
test-images: build $(TOOLS)/nats-server ## Build the images from source, and run a job on them with Compose (Linux, root)
	go mod download
	BASALT_TEST_IMAGES=true $(DEPLOY_TEST) ./test/compose -run FromSource

.PHONY: test-helm
test-helm: build $(TOOLS)/nats-server ## Install, upgrade and remove the charts on a real node (Linux, root)
	$(DEPLOY_TEST) ./test/helm -run TestCharts

.PHONY: test-takeover
test-takeover: build ## Time how soon each service's standby takes over
	$(DEPLOY_TEST) ./test/takeover

# OLDEST_CASES=. runs all of test/e2e.
OLDEST_CASES ?= Gang|Claim|Volume|Invalid|EveryKind|CompletesOnce|FlowExample|CronExample|Eventwatch|PlainJob

.PHONY: test-oldest
test-oldest: build ## Run the core end-to-end cases against Kubernetes 1.34
	$(DEPLOY_TEST) ./test/oldest -args -- -run '$(OLDEST_CASES)'

.PHONY: test-dist
test-dist: ## Run the demo from the archive and from go install, outside the checkout
	$(DEPLOY_TEST) ./test/dist

$(TOOLS)/nats-server: go.mod
	$(GO_BUILD) -o $@ github.com/nats-io/nats-server/v2
