package service

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestWritesNeedAFreshLease(t *testing.T) {
	for name, test := range map[string]struct {
		renewedAt    *time.Time
		method, path string
		want         error
	}{
		"a leader writes":          {new(time.Now()), http.MethodPost, "/api/v1/namespaces/a/pods/b/binding", nil},
		"a paused leader does not": {new(time.Now().Add(-renewDeadline)), http.MethodPost, "/api/v1/namespaces/a/pods/b/binding", ErrNotLeading},
		"a standby does not":       {nil, http.MethodDelete, "/api/v1/namespaces/a/pods/b", ErrNotLeading},
		"a standby reads":          {nil, http.MethodGet, "/api/v1/pods", nil},
		"a standby asks":           {nil, http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", nil},
	} {
		l := &lease{}
		l.renewedAt.Store(test.renewedAt)
		server := roundTripper(func(*http.Request) (*http.Response, error) { return httptest.NewRecorder().Result(), nil })
		response, err := l.fence(server).RoundTrip(httptest.NewRequest(test.method, test.path, nil))
		if !errors.Is(err, test.want) {
			t.Errorf("%s: error %v, want %v", name, err, test.want)
		}
		if err == nil {
			response.Body.Close()
		}
	}
}
