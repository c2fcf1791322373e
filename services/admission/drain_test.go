package admission

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// socketlessServer registers hooks as the real one does, and runs until it is stopped.
type socketlessServer struct{ webhook.Server }

func (socketlessServer) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func TestAStoppingServerAnswersAndAsksCallersToHangUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &drainingServer{Server: socketlessServer{webhook.NewServer(webhook.Options{})}, period: 3 * time.Second}
		server.Register("/hook", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
		expectAnswer := func(connection string) {
			synctest.Wait()
			answer := httptest.NewRecorder()
			server.WebhookMux().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/hook", nil))
			if got := answer.Header().Get("Connection"); answer.Code != http.StatusNoContent || got != connection {
				t.Errorf("answered %d with Connection %q, want %q", answer.Code, got, connection)
			}
		}
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error)
		go func() { stopped <- server.Start(ctx) }()

		expectAnswer("")
		stop()
		told := time.Now()
		expectAnswer("close")
		if err := <-stopped; err != nil || time.Since(told) != server.period {
			t.Errorf("stopped after %s with error %v", time.Since(told), err)
		}
	})
}
