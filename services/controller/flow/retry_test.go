package flow

import (
	"context"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/internal/outbox"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	flowapi "github.com/basalt-sh/basalt/pkg/apis/flow/v1alpha1"
)

func (f facts) annotate(key, value string) {
	metav1.SetMetaDataAnnotation(&f.flow.ObjectMeta, key, value)
}

func failedAtB() facts {
	f := newFacts("a b:a c:b")
	f.set("a", vcbatch.Completed)
	f.set("b", vcbatch.Failed).UID = "first"
	f.pass()
	return f
}

func TestARetryReplacesTheFailedJobAndRunsTheSkippedSteps(t *testing.T) {
	f := failedAtB()
	delete(f.jobs, "a")
	f.annotate(basalt.RetryAnnotation, "1")
	expect(t, "Jobs deleted before the retry is stored", len(replaced(f)), 0)
	expect(t, "steps started", f.pass(), nil)
	expect(t, "steps started beside the failed Job", f.pass(), nil)
	expect(t, "status", f.summary(), "Running a=Succeeded b=Waiting/Retried c=Waiting/WaitingForSteps")
	expect(t, "Jobs deleted", len(replaced(f)), 1)

	delete(f.jobs, "b")
	expect(t, "steps started", f.pass(), []string{"b"})
	f.set("b", vcbatch.Failed).UID = "second"
	f.pass()
	f.pass()
	expect(t, "status after the same request", f.summary(), "Failed a=Succeeded b=Failed/JobFailed c=Skipped/StepFailed")
	expect(t, "events", f.verbs(), []string{"started", "failed", "resumed", "failed"})
}

func TestARetryWaitsForTheLastEventOfTheJobThatItReplaces(t *testing.T) {
	f := failedAtB()
	status := &f.jobs["b"].Status
	status.State.Phase = vcbatch.Terminating
	f.annotate(basalt.RetryAnnotation, "1")
	f.pass()
	expect(t, "Jobs deleted before they have ended", len(replaced(f)), 0)

	status.State.Phase, status.Outbox.Unsent = vcbatch.Terminated, []basalt.UnsentEvent{{Sequence: 3}}
	f.pass()
	expect(t, "Jobs deleted with unsent events", len(replaced(f)), 0)
	expectText(t, f.flow.Status.Message, "step b", "once the bus has the events")

	status.Outbox.Unsent = nil
	expect(t, "Jobs deleted", len(replaced(f)), 1)
}

func TestARetryKeepsASweepThatWasRetriedByItself(t *testing.T) {
	f := failedAtB()
	f.jobs["b"].Status.State.Phase = vcbatch.Completed
	f.annotate(basalt.RetryAnnotation, "1")
	f.pass()
	expect(t, "Jobs deleted", len(replaced(f)), 0)
	expect(t, "steps started", f.pass(), []string{"c"})
}

func TestARequestBeforeTheFailureRetriesNothing(t *testing.T) {
	f := newFacts("a")
	f.annotate(basalt.RetryAnnotation, "1")
	f.pass()
	f.set("a", vcbatch.Failed)
	f.pass()
	f.pass()
	expect(t, "status", f.summary(), "Failed a=Failed/JobFailed")
}

func TestATerminatedFlowStartsNothingUntilItIsRetried(t *testing.T) {
	f := newFacts("a b:a")
	f.set("a", vcbatch.Completed)
	f.annotate(basalt.TerminateAnnotation, "wrong data")
	expect(t, "steps started", f.pass(), nil)
	expect(t, "status", f.summary(), "Failed a=Succeeded b=Skipped/FlowEnded")
	expectText(t, f.flow.Status.Message, "terminated: wrong data")

	delete(f.flow.Annotations, basalt.TerminateAnnotation)
	f.annotate(basalt.RetryAnnotation, "1")
	f.pass()
	expect(t, "steps started", f.pass(), []string{"b"})
	expect(t, "events", f.verbs(), []string{"started", "failed", "resumed"})
}

// oldCRD is an API server that prunes status.retry, and notes the writes that it keeps.
type oldCRD struct {
	client.Client
	status oldStatus
}

type oldStatus struct {
	client.SubResourceWriter
	writes []vcflow.Phase
}

func (c *oldCRD) Status() client.SubResourceWriter { return &c.status }

func (s *oldStatus) Patch(_ context.Context, object client.Object, _ client.Patch, options ...client.SubResourcePatchOption) error {
	object.(*flowapi.JobFlow).Status.Retry = ""
	if !slices.Contains(new(client.SubResourcePatchOptions).ApplyOptions(options).DryRun, metav1.DryRunAll) {
		s.writes = append(s.writes, object.(*flowapi.JobFlow).Status.State.Phase)
	}
	return nil
}

func TestARetryThatCannotBeRecordedIsNotBegun(t *testing.T) {
	f, server := failedAtB(), &oldCRD{}
	f.annotate(basalt.RetryAnnotation, "1")
	r := &reconciler{client: server, sender: outbox.NewSender(nil, nil)}
	for range 2 {
		if r.store(t.Context(), f.flow, decide(f).status) == nil {
			t.Error("got no error, so the retry is not tried again")
		}
	}
	expect(t, "phases written", server.status.writes, []vcflow.Phase{vcflow.Failed})
	expectText(t, f.flow.Status.Message, "upgrade the CRDs", "step b failed")
}
