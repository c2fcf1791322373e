package incident

import (
	"context"
	"maps"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/diagnosis"
)

const (
	lookTimeout = 3 * time.Second
	// maxLooks bounds the requests of one assessment, and maxFound what is remembered of a workload.
	maxLooks, maxFound = 8, 64
)

var notFound = regexp.MustCompile(`\b(secret|configmap)s? "([a-z0-9.-]+)" not found`)

// configRef names a Secret or ConfigMap in the workload's namespace.
type configRef struct{ kind, name string }

// missingIn returns the object that a trace says is missing.
func missingIn(t trace) (configRef, bool) {
	if t.Cause != diagnosis.ConfigMissingObject {
		return configRef{}, false
	}
	match := notFound.FindStringSubmatch(t.Message)
	if match == nil {
		return configRef{}, false
	}
	if match[1] == "secret" {
		return configRef{"Secret", match[2]}, true
	}
	return configRef{"ConfigMap", match[2]}, true
}

// cacheLag is how long a kubelet may go on missing an object that exists.
const cacheLag = 2 * time.Minute

// wasFound reports whether the object that a trace misses has been seen since. If it is missed again much later, it went again.
func (s *situation) wasFound(t trace) bool {
	if len(s.found) == 0 {
		return false
	}
	ref, ok := missingIn(t)
	foundAt, found := s.found[ref]
	return ok && found && t.last.Before(foundAt.Add(cacheLag))
}

// lookForMissing asks the API server for the objects that problems miss, and returns all that are known to exist.
// A kubelet can take two minutes to notice a Secret that has come, and the job must not fail in between.
// It needs the right to get Secrets, which only the controller of Volcano Jobs has.
func (t *Tracker) lookForMissing(ctx context.Context, s *situation, problems []*problem) (map[configRef]time.Time, bool) {
	if len(problems) == 0 || !t.RunsJobs() {
		return s.found, false
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	found, asked, news := map[configRef]time.Time{}, map[configRef]bool{}, false
	if len(s.found) < maxFound {
		maps.Copy(found, s.found)
	}
	for _, p := range problems {
		ref, ok := missingIn(p.trace)
		if !ok || asked[ref] || len(asked) == maxLooks {
			continue
		}
		asked[ref] = true
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(ref.kind))
		if t.api.Get(ctx, client.ObjectKey{Namespace: s.Object.GetNamespace(), Name: ref.name}, object) == nil {
			found[ref], news = latest(s.now, p.last), true
		}
	}
	return found, news
}
