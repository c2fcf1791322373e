package tracker

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/ordering"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

const (
	lookTimeout = 3 * time.Second
	// maxLooks bounds the requests of one assessment, and maxFound what is remembered of a workload.
	maxLooks, maxFound = 8, 64
)

// lookForMissing asks the API server for objects that signals call missing, and returns all that are known to exist.
// A kubelet can take two minutes to notice a Secret that has come, and the job must not fail in between.
// It needs the right to get Secrets, which only the controller of Volcano Jobs has.
func (t *Tracker) lookForMissing(ctx context.Context, s *incident.Situation, objects []incident.MissingObject) (map[incident.ConfigRef]time.Time, bool) {
	if len(objects) == 0 || !t.RunsJobs() {
		return s.Found, false
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	found, asked, news := map[incident.ConfigRef]time.Time{}, map[incident.ConfigRef]bool{}, false
	if len(s.Found) < maxFound {
		maps.Copy(found, s.Found)
	}
	for _, missing := range objects {
		ref := missing.ConfigRef
		if asked[ref] || len(asked) == maxLooks {
			continue
		}
		asked[ref] = true
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(ref.Kind))
		if t.api.Get(ctx, client.ObjectKey{Namespace: s.Object.GetNamespace(), Name: ref.Name}, object) == nil {
			found[ref], news = ordering.Latest(s.Now, missing.ReportedAt), true
		}
	}
	return found, news
}
