package service

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestProbeFollowsReadiness(t *testing.T) {
	var readiness checks
	server := httptest.NewServer(&readiness)
	defer server.Close()
	address := strings.TrimPrefix(server.URL, "http://127.0.0.1")

	var out strings.Builder
	if status := probe(address, &out); status != 0 {
		t.Errorf("ready: status %d: %s", status, &out)
	}
	readiness.add("caches", func() error { return errors.New("not filled yet") })
	if status := probe(address, &out); status != 1 || !strings.Contains(out.String(), "caches: not filled yet") {
		t.Errorf("not ready: status %d: %s", status, &out)
	}
}
