generate::
	go run ./internal/diagnosis/gendoc > docs/causes.md
	go run ./hack/asyncapi > docs/asyncapi.yaml

# Where .ci/install-tools puts its programs. Those on PATH serve as well.
OUTSIDE_TOOLS ?= /opt/basalt/monitoring

.PHONY: test-tools
test-tools: build ## Read the events and metrics with outside tools: the nats CLI, Python, promtool
	PATH="$(OUTSIDE_TOOLS)/bin:$$PATH" BASALT_TEST_TOOLS=true $(GO_TEST) -count=1 -v -timeout 20m ./test/tools
