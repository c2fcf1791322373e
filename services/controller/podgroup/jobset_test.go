package podgroup

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/gangstage"
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
)

// child returns a Job of a JobSet that has three: one of the replicated job "first", and two of any other.
func child(name string, parallelism int32, edits ...func(*childJob)) childJob {
	job := childJob{Job: &batchv1.Job{Spec: batchv1.JobSpec{Parallelism: &parallelism}}, inGroup: true}
	job.OwnerReferences = []metav1.OwnerReference{{Kind: "JobSet", UID: "uid", Controller: new(true)}}
	replicas := "2"
	if name == "first" {
		replicas = "1"
	}
	job.Spec.Template.Labels = map[string]string{
		"jobset.sigs.k8s.io/jobset-uid": "uid", "jobset.sigs.k8s.io/replicatedjob-name": name,
		"jobset.sigs.k8s.io/replicatedjob-replicas": replicas, "jobset.sigs.k8s.io/global-replicas": "3",
	}
	for _, edit := range edits {
		edit(&job)
	}
	return job
}

func ended(how batchv1.JobConditionType) func(*childJob) {
	return func(job *childJob) {
		job.Status.Conditions = []batchv1.JobCondition{{Type: how, Status: corev1.ConditionTrue}}
	}
}

func annotated(key, value string) func(*childJob) {
	return func(job *childJob) { metav1.SetMetaDataAnnotation(&job.ObjectMeta, key, value) }
}

func suspended(job *childJob) { job.Spec.Suspend = new(true) }
func restarted(job *childJob) { job.Spec.Template.Labels["jobset.sigs.k8s.io/restart-attempt"] = "1" }
func initializer(job *childJob) {
	job.Labels = map[string]string{trainerStepLabel: "model-initializer"}
}

const (
	atOnce        = `{spec: {replicatedJobs: [{name: first, replicas: 1}, {name: rest, replicas: 2}]}}`
	inOrder       = `{spec: {startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [{name: first, replicas: 1}, {name: rest, replicas: 2}]}}`
	afterReady    = `{spec: {replicatedJobs: [{name: first, replicas: 1}, {name: rest, replicas: 2, dependsOn: [{name: first, status: Ready}]}]}}`
	afterComplete = `{spec: {replicatedJobs: [{name: first, replicas: 1}, {name: rest, replicas: 2, dependsOn: [{name: first, status: Complete}]}]}}`
)

// runOf takes no spec for a JobSet that cannot be read.
func runOf(t *testing.T, spec string, jobs ...childJob) *setRun {
	run := &setRun{id: "uid"}
	if err := yaml.Unmarshal([]byte(spec), &run.set); err != nil {
		t.Fatal(err)
	}
	for _, job := range jobs {
		run.add(job)
	}
	return run
}

func TestWhichJobsOfAJobSetStartTogether(t *testing.T) {
	first, rest := child("first", 1), child("rest", 4)
	for name, c := range map[string]struct {
		spec string
		jobs []childJob
		want outlook
	}{
		"all exist":                        {"", []childJob{first, rest, rest}, allStarted},
		"half of a replicated job":         {"", []childJob{first, rest}, jobsAreComing},
		"unreadable, with Jobs missing":    {"", []childJob{first}, jobsMayCome},
		"unreadable, being resumed":        {"", []childJob{first, child("rest", 4, suspended), child("rest", 4, suspended)}, jobsMayCome},
		"unreadable, being restarted":      {"", []childJob{first, child("rest", 4, restarted)}, jobsAreComing},
		"unreadable, but an initializer":   {"", []childJob{child("first", 1, initializer)}, othersWait},
		"a failed Job will be replaced":    {"", []childJob{child("first", 1, ended(batchv1.JobFailed)), rest, rest}, jobsAreComing},
		"nothing holds the others back":    {atOnce, []childJob{first}, jobsAreComing},
		"in order":                         {inOrder, []childJob{first}, othersWait},
		"the others depend on it":          {afterComplete, []childJob{first}, othersWait},
		"what they depend on has happened": {afterComplete, []childJob{child("first", 1, ended(batchv1.JobComplete))}, jobsAreComing},
		"being suspended":                  {`{spec: {suspend: true}}`, []childJob{first, rest, rest}, jobsAreComing},
	} {
		if got := runOf(t, c.spec, c.jobs...).outlook(); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestReplicatedJobsWithOneDependencyStartTogether(t *testing.T) {
	const spec = `{spec: {replicatedJobs: [{name: first, replicas: 1},
		{name: a, replicas: 2, dependsOn: [{name: first, status: Ready}]}, {name: b, replicas: 2, dependsOn: [{name: first, status: %s}]}]}}`
	ofFive := func(job *childJob) { job.Spec.Template.Labels["jobset.sigs.k8s.io/global-replicas"] = "5" }
	for status, want := range map[string]outlook{"Ready": jobsAreComing, "Complete": othersWait} {
		if got := runOf(t, fmt.Sprintf(spec, status), child("first", 1, ofFive), child("a", 1, ofFive), child("a", 1, ofFive)).outlook(); got != want {
			t.Errorf("b waits for %s: got %d, want %d", status, got, want)
		}
	}
}

// JobSet resumes b only once first is ready again, so first must not wait for b.
func TestAResumedJobSetDoesNotWaitForJobsThatWaitForIt(t *testing.T) {
	const spec = `{spec: {replicatedJobs: [{name: first, replicas: 1},
		{name: a, replicas: 2, dependsOn: [{name: first, status: Ready}]}, {name: b, replicas: 2, dependsOn: [{name: first, status: Ready}]}]}}`
	ofFive := func(job *childJob) { job.Spec.Template.Labels["jobset.sigs.k8s.io/global-replicas"] = "5" }
	a, b := child("a", 1, ofFive, ended(batchv1.JobComplete)), child("b", 1, ofFive, suspended)
	if got := runOf(t, spec, child("first", 1, ofFive), a, a, b, b).outlook(); got != othersWait {
		t.Errorf("got %d, want %d", got, othersWait)
	}
}

func TestAJobSetIsResumedAfterPartOfAReplicatedJobHasCompleted(t *testing.T) {
	for spec, want := range map[string]outlook{afterReady: othersWait, inOrder: othersWait, atOnce: jobsAreComing, "": jobsMayCome} {
		if got := runOf(t, spec, child("first", 1), child("rest", 4, ended(batchv1.JobComplete)), child("rest", 4, suspended)).outlook(); got != want {
			t.Errorf("%q: got %d, want %d", spec, got, want)
		}
	}
}

// withPod gives a Job a pod. One that has a node has joined the group.
func withPod(node string) func(*childJob) {
	return func(job *childJob) {
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
		if node != "" {
			pod.Annotations = map[string]string{vcscheduling.KubeGroupNameAnnotationKey: nameFor("uid")}
		}
		job.members = append(job.members, pod)
	}
}

// JobSet makes the second Job of rest only once first is ready again.
func TestAHalfMadeStageDoesNotHoldUpThePodThatItWaitsFor(t *testing.T) {
	lostAPod := func(job *childJob) { job.Status.Failed = 1 }
	replacement, half := child("first", 1, withPod("")), child("rest", 4, withPod(""))
	for name, c := range map[string]struct {
		spec string
		jobs []childJob
		// minimum is 0 if the pods must wait for the missing Job.
		minimum int32
	}{
		"it depends on the leader":        {afterReady, []childJob{replacement, half}, 1},
		"in order":                        {inOrder, []childJob{replacement, half}, 1},
		"the half that exists has run":    {afterReady, []childJob{replacement, child("rest", 4, withPod("n1"))}, 5},
		"the leader has its node":         {afterReady, []childJob{child("first", 1, withPod("n1")), half}, 0},
		"all start at once":               {atOnce, []childJob{child("first", 1, withPod(""), lostAPod), half}, 0},
		"the stage is whole":              {afterReady, []childJob{replacement, half, half}, 0},
		"being restarted":                 {afterReady, []childJob{replacement, half, child("rest", 4, restarted)}, 0},
		"unreadable, and the leader ran":  {"", []childJob{child("first", 1, withPod(""), lostAPod), half}, 1},
		"unreadable, and nothing has run": {"", []childJob{replacement, half}, 0},
		"unreadable, the half lost a pod": {"", []childJob{replacement, child("rest", 4, withPod(""), lostAPod)}, 0},
	} {
		run, got := runOf(t, c.spec, c.jobs...), int32(0)
		if run.stranded() {
			run.dropHalfMadeStage()
			got = run.minimum(tally{})
		}
		if got != c.minimum {
			t.Errorf("%s: got %d, want %d", name, got, c.minimum)
		}
	}
}

func TestTheMinimumOfAJobSet(t *testing.T) {
	const asks = vcscheduling.VolcanoGroupMinMemberAnnotationKey
	rest := child("rest", 4)
	for name, c := range map[string]struct {
		spec            string
		first           childJob
		succeeded, want int32
	}{
		"all its pods":                  {"", child("first", 3), 0, 11},
		"parallelism above completions": {"", child("first", 3, func(job *childJob) { job.Spec.Completions = new(int32(2)) }), 0, 10},
		"a Job has completed":           {"", child("first", 3, ended(batchv1.JobComplete)), 3, 11},
		"and its pods have gone":        {"", child("first", 3, ended(batchv1.JobComplete)), 0, 8},
		"another scheduler's Job":       {"", child("first", 3, func(job *childJob) { job.inGroup = false }), 0, 8},
		"followers come later":          {"", child("first", 3, annotated(exclusiveAnnotation, "rack")), 0, 9},
		"a Job asks for less":           {"", child("first", 3, annotated(asks, "0")), 0, 8},
		"a Job asks for too much":       {"", child("first", 3, annotated(asks, "50")), 0, 11},
		"the JobSet asks for less":      {`{metadata: {annotations: {` + asks + `: "2"}}}`, child("first", 3), 0, 2},
	} {
		if got := runOf(t, c.spec, c.first, rest, rest).minimum(tally{succeeded: c.succeeded}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAJobSetsGroupDoesNotDependOnWhichPodCameLast(t *testing.T) {
	pods := []*corev1.Pod{{Spec: corev1.PodSpec{Priority: new(int32(9)), PriorityClassName: "high"}}, {Spec: corev1.PodSpec{PriorityClassName: "low"}}}
	run := runOf(t, `{metadata: {annotations: {scheduling.volcano.sh/queue-name: of-set, volcano.sh/network-topology-mode: soft}}}`,
		child("first", 1), child("rest", 1, annotated(vcscheduling.QueueNameAnnotationKey, "of-job")), child("rest", 1))
	want := vcscheduling.PodGroupSpec{MinMember: 3, Queue: "of-job", PriorityClassName: "high", NetworkTopology: &vcscheduling.NetworkTopologySpec{Mode: "soft"}}
	for range 2 {
		slices.Reverse(pods)
		if group := run.wanted(pods); !cmp.Equal(want, group.Spec) || !automatic(group) || group.OwnerReferences[0].Kind != "JobSet" {
			t.Errorf("got %+v", group)
		}
	}
}

func TestTheStageOfAnotherOwnersGroup(t *testing.T) {
	group := &scheduling.PodGroup{Spec: vcscheduling.PodGroupSpec{MinMember: 10}}
	first, rest := child("first", 2), child("rest", 4)
	for name, c := range map[string]struct {
		run       *setRun
		succeeded int32
		want      *gangstage.Stage
	}{
		"the first stage":               {runOf(t, afterComplete, first), 0, &gangstage.Stage{Minimum: 2, Of: 10, Run: "uid", Roles: []string{"first"}}},
		"no guess":                      {runOf(t, "", first), 0, nil},
		"the last stage":                {runOf(t, "", child("first", 2, ended(batchv1.JobComplete)), rest, rest), 2, nil},
		"the first stage's pods went":   {runOf(t, "", child("first", 2, ended(batchv1.JobComplete)), rest, rest), 0, &gangstage.Stage{Minimum: 8, Of: 10, Run: "uid", Roles: []string{"first", "rest"}}},
		"a stage is half made":          {runOf(t, afterReady, child("first", 2, withPod("n1")), rest), 0, nil},
		"and its leader needs a node":   {runOf(t, afterReady, child("first", 2, withPod("")), rest), 0, &gangstage.Stage{Minimum: 6, Of: 10, Run: "uid", Roles: []string{"first", "rest"}}},
		"it may be for other pods, too": {runOf(t, atOnce, child("first", 1), rest, rest), 0, nil},
	} {
		if diff := cmp.Diff(c.want, c.run.stage(group, tally{succeeded: c.succeeded})); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestEachJobThatStartsBeginsTheWaitAgain(t *testing.T) {
	starts, key, start := startTimes{groups: map[client.ObjectKey]startTime{}}, client.ObjectKey{Name: "a"}, time.Unix(0, 0)
	got := []bool{starts.settled(key, 1, start), starts.settled(key, 2, start.Add(jobsLag)), starts.settled(key, 2, start.Add(2*jobsLag))}
	if starts.forget(key); !slices.Equal(got, []bool{false, false, true}) || len(starts.groups) > 0 {
		t.Errorf("got %v, and %d are remembered", got, len(starts.groups))
	}
}
