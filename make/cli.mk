.PHONY: test-ui
test-ui: build ## Follow a job through the page in headless Chromium (.ci/install-ui installs it)
	BASALT_TEST_UI=true $(GO_TEST) -count=1 -timeout 15m ./test/ui
