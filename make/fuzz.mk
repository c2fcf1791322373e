# Each target, and the package that holds it.
FUZZ_TARGETS := \
	Logs=internal/diagnosis/blame \
	Signals=internal/diagnosis \
	Manifests=internal/client/manifest \
	Policies=internal/validation \
	Annotations=internal/jobspec \
	HistoryFilters=services/history/store \
	Sinks=services/eventwatch/sink
FUZZ ?= $(foreach target,$(FUZZ_TARGETS),$(firstword $(subst =, ,$(target))))
FUZZTIME ?= 10m

# `go test -fuzz` instruments every dependency, and so compiles Kubernetes again. These flags instrument only the parsers.
FUZZ_PARSERS := internal/diagnosis/... internal/client/manifest internal/validation/... internal/jobspec/... internal/flowspec internal/cronspec \
	internal/failurepolicy internal/queuepolicy internal/indexset internal/topology pkg/events pkg/history services/history/store services/eventwatch/sink
FUZZ_FLAGS := $(foreach package,$(FUZZ_PARSERS),-gcflags=./$(package)=-d=libfuzzer)
FUZZ_DIR := $(CURDIR)/bin/fuzz
fuzz_package = $(or $(patsubst $*=%,%,$(filter $*=%,$(FUZZ_TARGETS))),$(error FUZZ names $*, which is not in $(FUZZ_TARGETS)))

.PHONY: fuzz
fuzz: $(addprefix fuzz-,$(FUZZ)) ## Fuzz each parser for FUZZTIME; FUZZ="Logs Signals" picks targets

# By default the fuzzer may spend a minute on shortening each input that it keeps.
fuzz-%:
	$(GO_TEST) -c -ldflags='-s -w' $(FUZZ_FLAGS) -o $(FUZZ_DIR)/$*.test ./$(fuzz_package)
	cd $(fuzz_package) && $(FUZZ_DIR)/$*.test -test.run='^$$' -test.fuzz='^Fuzz$*$$' -test.fuzztime=$(FUZZTIME) \
		-test.fuzzminimizetime=20x -test.fuzzcachedir=$(FUZZ_DIR)/cache -test.parallel=1
