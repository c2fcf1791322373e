# BENCH picks parts, as in: make bench BENCH='binding|jobs'
BENCH ?= .

.PHONY: bench
bench: build ## Measure speed and memory beside the API server's limit and kube-scheduler
	$(GO_TEST) ./test/bench -run '^$$' -bench 'Targets/($(BENCH))' -benchtime 1x -timeout 90m -v $(BENCHFLAGS)
