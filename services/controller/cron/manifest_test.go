package cron

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

func TestARunHasItsCronJobsSubmitterAndNeverItsTemplates(t *testing.T) {
	// A cron job from before submitters were stamped has none.
	for _, submitter := range []string{"user-a", ""} {
		cron := &batch.CronJob{}
		cron.Annotations = map[string]string{basalt.SubmitterAnnotation: submitter}
		cron.Spec.JobTemplate.Annotations = map[string]string{basalt.SubmitterAnnotation: "someone-else"}
		job, err := manifest(cron, &unstructured.Unstructured{}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		if got := job.GetAnnotations()[basalt.SubmitterAnnotation]; got != submitter {
			t.Errorf("the submitter is %q, want %q", got, submitter)
		}
	}
}
