package exclusive

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/test/harness"
)

// watchedFile restarts a service with a flag that names a file, and returns the means to edit it.
func watchedFile(e *harness.Env, service harness.Process, flag, content string) (edit func(content string, valid bool)) {
	path := filepath.Join(e.T.TempDir(), "file.yaml")
	e.Must(os.WriteFile(path, []byte(content), 0o600))
	service.Restart("--" + flag + "=" + path)
	return func(content string, valid bool) {
		e.T.Helper()
		line := map[bool]string{true: "reloaded the file", false: "the file was not reloaded"}[valid]
		before := strings.Count(service.Log(), line)
		e.Must(os.WriteFile(path, []byte(content), 0o600))
		e.Eventually("the log says: "+line, func() bool {
			return strings.Count(service.Log(), line) > before && (service.Metric("basalt_config_last_reload_successful") == 1) == valid
		})
	}
}

func TestTheClustersRulesAreReloaded(t *testing.T) {
	e := harness.New(t)
	e.AddNodes(1, "")
	e.FailurePolicy("default")
	edit := watchedFile(e, e.Process("controller"), "failure-rules-file", `[{cause: "image.*", action: Wait}]`)
	edit(`[{cause: "image.*", timeout: 1d, action: Fail}]`, false)
	stuck, hung := e.Job("stuck").Task("w", 1).Image(incidentMissingImage).Create(), e.Job("hung").Task("w", 2).RunFor(sim.Forever).Create()
	if found := e.AwaitIncident(stuck, "image.not-found"); found.Action != basalt.ActionWait {
		t.Errorf("got %+v, want the last good rule", found)
	}
	e.AwaitPhase(hung, vcbatch.Running)
	edit("rules: [{cause: 'image.*', action: Fail}]\n---\nstall: {after: 10s}", true)
	e.AwaitPhase(stuck, vcbatch.Failed)
	e.AwaitIncident(hung, "job.stalled")

	// The stall is acted on with no eventwatch, but a new controller must see it for itself.
	e.Process("eventwatch").Kill()
	defer e.Process("eventwatch").Recover()
	edit(`stall: {after: 10s}`, true)
	e.Process("controller").Stop()
	e.Patch(&basalt.FailurePolicy{ObjectMeta: e.Meta("default")}, `{"spec":{"stall":{"after":"10s","action":"Fail"}}}`)
	restarted := time.Now().Truncate(time.Second)
	e.Process("controller").Start()
	e.AwaitPhase(hung, vcbatch.Failed)
	if state := hung.Status.State; state.Reason != "job.stalled" || state.LastTransitionTime.Sub(restarted) < 10*time.Second {
		t.Errorf("got %+v, want a stall no sooner than 10s after %s", state, restarted)
	}
}

func TestSinksAreReloaded(t *testing.T) {
	e := harness.New(t)
	var received sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		received.Store(request.URL.Path+" "+request.Header.Get("Ce-Subject"), true)
		if request.URL.Path == "/down" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	sink := func(name, path string) string {
		return fmt.Sprintf("{name: %s, url: %q, mode: binary, filter: {noun: job, verb: created, namespace: %s}},", e.Unique(name), server.URL+path, e.Namespace)
	}
	got := func(path, job string) (found bool) {
		received.Range(func(key, _ any) bool {
			found = strings.HasPrefix(key.(string), path+" ") && strings.HasSuffix(key.(string), job)
			return !found
		})
		return found
	}
	submit := func(job string, paths ...string) {
		t.Helper()
		e.Job(job).Task("w", 1).Create()
		for _, path := range paths {
			e.Eventually(path+" hears of "+job, func() bool { return got(path, job) })
		}
	}
	edit := watchedFile(e, e.Process("eventwatch"), "sinks-file", "sinks: []")
	edit("sinks: ["+sink("a", "/down")+sink("b", "/removed")+"]", true)
	edit("sinks: [{name: a}]", false)
	submit("first", "/down", "/removed")
	edit("sinks: ["+sink("a", "/up")+sink("c", "/added")+"]", true)
	submit("second", "/up", "/added")
	if !got("/up", "first") || got("/removed", "second") {
		t.Errorf("the edited sink kept its backlog: %t; the removed one went on: %t", got("/up", "first"), got("/removed", "second"))
	}
}
