package admission

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/schedulername"
	"github.com/basalt-sh/basalt/internal/validation"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// defaulter is the mutating webhook. It refuses nothing: the schema and the validator say what is wrong.
type defaulter struct {
	cluster    *cluster
	schedulers schedulername.Names
}

// Handle implements admission.Handler.
func (d *defaulter) Handle(ctx context.Context, request admission.Request) admission.Response {
	sent, stored, err := manifests(request)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if sent == nil {
		return admission.Allowed("")
	}
	var namespaceQueue string
	if request.Namespace != "" {
		if namespaceQueue, err = d.cluster.namespaceQueue(ctx, request.Namespace); err != nil {
			return admission.Errored(http.StatusInternalServerError, err)
		}
	}
	patch, warnings, err := defaults(sent, stored, namespaceQueue, d.schedulers, d.cluster.queueDeadline(ctx))
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	response, err := d.stampSubmitter(ctx, request, sent, stored, admission.Patched("", patch...).WithWarnings(bounded(warnings)...))
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return response
}

// defaults returns a patch that touches only the fields that get a default, so that
// explicit zeros and fields that these Go types do not know are left as they were sent.
func defaults(sent, stored *unstructured.Unstructured, namespaceQueue string, schedulers schedulername.Names,
	ofQueue queueDeadline,
) ([]jsonpatch.Operation, []string, error) {
	object, errs := validation.Decode(sent)
	if len(errs) > 0 {
		return nil, nil, nil
	}
	var was client.Object
	if stored != nil {
		was, _ = validation.Decode(stored)
	}
	before, err := json.Marshal(object)
	if err != nil {
		return nil, nil, err
	}
	var warnings []string
	switch object := object.(type) {
	case *batch.Job:
		if object.Spec.Tasks != nil && len(object.Spec.Tasks) == 0 {
			// The schema would refuse the empty list by itself, and hide every other error.
			return []jsonpatch.Operation{jsonpatch.NewOperation("remove", "/spec/tasks", nil)}, nil, nil
		}
		warnings = defaultQueueName(&object.Spec.Queue, stored, namespaceQueue)
		storedJob, _ := was.(*batch.Job)
		defaultScheduler(object, storedJob, schedulers)
		warnings = append(warnings, defaultJob(object, storedJob)...)
		ofDeadline, err := defaultDeadline(object, storedJob, ofQueue)
		if err != nil {
			return nil, nil, err
		}
		warnings = append(warnings, ofDeadline...)
	case *scheduling.PodGroup:
		warnings = defaultQueueName(&object.Spec.Queue, stored, namespaceQueue)
	case *scheduling.Queue:
		validation.DefaultQueue(object)
	}
	patch, err := patchFrom(before, object)
	for _, part := range []string{"metadata", "spec"} {
		within := func(operation jsonpatch.Operation) bool { return strings.HasPrefix(operation.Path, "/"+part) }
		if sent.Object[part] == nil && slices.ContainsFunc(patch, within) {
			patch = slices.Insert(patch, 0, jsonpatch.NewOperation("add", "/"+part, struct{}{}))
		}
	}
	return patch, warnings, err
}

func patchFrom(before []byte, object client.Object) ([]jsonpatch.Operation, error) {
	after, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreatePatch(before, after)
	for i := range patch {
		switch {
		case patch[i].Operation != "remove":
		case patch[i].Path == annotationsPath:
			// The submitter may yet be added.
			patch[i].Value = struct{}{}
		case strings.HasPrefix(patch[i].Path, annotationsPath):
			continue
		default:
			// Defaulting removes nothing else: a field that went is a number that became 0.
			patch[i].Value = 0
		}
		// Unlike replace, add works whether or not the manifest spelled the field out.
		patch[i].Operation = "add"
	}
	return patch, err
}

// defaultQueueName puts work that names no queue of its own in its namespace's. Stored work stays where it is.
func defaultQueueName(queue *string, stored *unstructured.Unstructured, namespaceQueue string) []string {
	unset := *queue == "" || *queue == vcscheduling.DefaultQueue
	if !unset || namespaceQueue == "" || stored != nil && text(stored, "spec", "queue") != namespaceQueue {
		return nil
	}
	if len(utilvalidation.IsDNS1123Subdomain(namespaceQueue)) > 0 {
		return []string{fmt.Sprintf("spec.queue: the namespace's annotation %s is ignored: %q is not the name of a queue", vcscheduling.QueueNameAnnotationKey, namespaceQueue)}
	}
	*queue = namespaceQueue
	return nil
}

// defaultScheduler gives a Job that names no scheduler Basalt's. A stored Job keeps the one that it has.
func defaultScheduler(job, stored *batch.Job, schedulers schedulername.Names) {
	fallback := schedulers.ForJobs()
	if stored != nil {
		fallback = cmp.Or(stored.Spec.SchedulerName, fallback)
	}
	job.Spec.SchedulerName = cmp.Or(job.Spec.SchedulerName, fallback)
}

func defaultJob(job, stored *batch.Job) []string {
	if stored == nil {
		jobspec.DefaultCreate(job)
		return nil
	}
	return jobspec.DefaultUpdate(job, stored)
}
