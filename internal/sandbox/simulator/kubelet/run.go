// Package kubelet decides what a kubelet would report about a pod: its status and
// its Events, in the kubelet's words and with its timing. It does no I/O.
package kubelet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
)

const (
	// relistLag is how long the kubelet takes to act on a change in the runtime.
	relistLag = 500 * time.Millisecond
	// retryPeriod is how often it looks again at a pod that it failed to start.
	retryPeriod = 12 * time.Second
	// pollPeriod is how soon the simulator notices that a missing object has come.
	pollPeriod = 500 * time.Millisecond

	firstBackOff = 10 * time.Second
	lastBackOff  = 5 * time.Minute
)

// World is what a pod's fate depends on, beside its own spec. Objects are in the pod's namespace, and nil if missing.
type World interface {
	Node() *corev1.Node
	ConfigMap(name string) *corev1.ConfigMap
	Secret(name string) *corev1.Secret
	Claim(name string) *corev1.PersistentVolumeClaim
}

// Event is an Event about a pod. FieldPath names the container, if it is about one.
type Event struct{ Type, Reason, Message, FieldPath string }

// Result is what to report after a Sync.
type Result struct {
	Status corev1.PodStatus
	Events []Event
	// WakeAt is when to call Sync again if nothing changes. It is zero if there is no need.
	WakeAt time.Time
}

// Run is a kubelet's memory of one pod. All that matters of it is in the pod's status, from which NewRun resumes.
type Run struct {
	ip        string
	startTime time.Time
	// sandbox is true once the volumes are mounted and the pod has its network.
	sandbox  bool
	obstacle repeater
	// containers are in start order: the init containers, then the regular ones.
	containers []*container
	// stopAt is when the containers were asked to stop.
	stopAt time.Time
	// failure is set when the kubelet itself fails the pod.
	failure  Failure
	rejected bool
}

// Failure is why the kubelet failed a pod.
type Failure struct{ Reason, Message string }

// NewRun takes on a pod, new or already under way. A pod without an address gets ip.
func NewRun(pod *corev1.Pod, ip string, now time.Time) *Run {
	run := &Run{ip: cmp.Or(pod.Status.PodIP, ip), startTime: now, sandbox: pod.Status.PodIP != ""}
	if pod.Status.StartTime != nil {
		run.startTime = latest(*pod.Status.StartTime, now)
	}
	for i := range pod.Spec.InitContainers {
		run.containers = append(run.containers, newContainer(pod, i, true, now))
	}
	for i := range pod.Spec.Containers {
		run.containers = append(run.containers, newContainer(pod, i, false, now))
	}
	return run
}

// Reject returns the run of a pod that the node does not admit.
func Reject(failure Failure, now time.Time) *Run {
	return &Run{startTime: now, failure: failure, rejected: true}
}

// step is one Sync in progress.
type step struct {
	*Run
	pod    *corev1.Pod
	world  World
	now    time.Time
	result Result
}

// Sync moves the pod on to the given time.
func (r *Run) Sync(pod *corev1.Pod, world World, now time.Time) Result {
	s := &step{Run: r, pod: pod, world: world, now: now}
	if r.rejected {
		s.reject()
		return s.result
	}
	s.checkDeadline()
	if !s.mustStop() && s.prepareSandbox() {
		s.advanceContainers()
	}
	if s.mustStop() {
		s.stopContainers()
	}
	s.result.Status = s.status()
	return s.result
}

// Troubled reports whether the pod is already waiting for something that it lacks.
func (r *Run) Troubled() bool {
	return r.obstacle.active() || slices.ContainsFunc(r.containers, func(c *container) bool { return c.complaint.active() })
}

// reached reports whether a time has come, and if not asks to be woken then.
func (s *step) reached(moment time.Time) bool {
	if !s.now.Before(moment) {
		return true
	}
	if s.result.WakeAt.IsZero() || moment.Before(s.result.WakeAt) {
		s.result.WakeAt = moment
	}
	return false
}

func (s *step) emit(event Event) { s.result.Events = append(s.result.Events, event) }

// repeater spaces out the repeats of one complaint.
type repeater struct {
	message string
	next    time.Time
}

func (r *repeater) active() bool { return r.message != "" }

// due reports whether a complaint is new, or is to be repeated now.
func (s *step) due(r *repeater, message string) bool {
	if r.message == message && !s.reached(r.next) {
		return false
	}
	*r = repeater{message: message, next: s.now.Add(retryPeriod)}
	s.reached(r.next)
	return true
}

func (s *step) reject() {
	if s.due(&s.obstacle, s.failure.Reason) {
		s.emit(Event{Type: corev1.EventTypeWarning, Reason: s.failure.Reason, Message: s.failure.Message})
	}
	status := s.pod.Status.DeepCopy()
	status.Phase, status.StartTime = corev1.PodFailed, new(stamp(s.startTime))
	status.Reason, status.Message = s.failure.Reason, "Pod was rejected: "+s.failure.Message
	s.result.Status = *status
}

func (s *step) checkDeadline() {
	seconds := s.pod.Spec.ActiveDeadlineSeconds
	if seconds == nil || s.failure.Reason != "" || s.finished() || !s.reached(s.startTime.Add(time.Duration(*seconds)*time.Second)) {
		return
	}
	s.failure = Failure{Reason: "DeadlineExceeded", Message: "Pod was active on the node longer than the specified deadline"}
	s.emit(Event{Type: corev1.EventTypeNormal, Reason: s.failure.Reason, Message: s.failure.Message})
}

// interrupted reports whether the pod is ended from outside, so that nothing restarts.
func (s *step) interrupted() bool { return s.pod.DeletionTimestamp != nil || s.failure.Reason != "" }

func (s *step) mustStop() bool { return s.interrupted() || s.finished() }

// finished reports whether an init container has failed for good, or every regular container has ended for good.
func (s *step) finished() bool {
	all := true
	for _, c := range s.containers {
		ended := c.status.State.Terminated
		over := ended != nil && !s.restarts(c)
		if c.role == initRole && over && ended.ExitCode != 0 {
			return true
		}
		all = all && (over || c.role != mainRole)
	}
	return all
}

// prepareSandbox reports whether the volumes and the network are there.
func (s *step) prepareSandbox() bool {
	if s.sandbox {
		return true
	}
	reason, message := "FailedMount", mountProblem(s.pod, s.world)
	if stuck := cmp.Or(s.pod.Annotations[sim.Stuck], s.world.Node().Annotations[sim.Stuck]); message == "" && stuck != "" {
		var named bool
		if reason, message, named = strings.Cut(stuck, ": "); !named || strings.Contains(reason, " ") || message == "" {
			reason, message = "FailedCreatePodSandBox", stuck
		}
	}
	if message == "" {
		s.sandbox, s.obstacle = true, repeater{}
		return true
	}
	if s.due(&s.obstacle, message) {
		s.emit(Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message})
	}
	s.reached(s.now.Add(pollPeriod))
	return false
}

// advanceContainers starts each init container once those before it allow, and then the regular ones together.
func (s *step) advanceContainers() {
	open := true
	for _, c := range s.containers {
		if open || c.hasRun() {
			s.advance(c)
		}
		open = open && (c.role == mainRole || c.initialized())
	}
}

// stopContainers stops the sidecars last.
func (s *step) stopContainers() {
	if s.stopAt.IsZero() {
		s.stopAt = s.now
	}
	othersRun := false
	for _, c := range slices.Backward(s.containers) {
		if c.role == sidecarRole && othersRun && !s.reached(s.killAt()) {
			continue
		}
		s.stop(c)
		othersRun = othersRun || c.status.State.Running != nil
	}
}

// killAt is the end of the grace period.
func (s *step) killAt() time.Time {
	seconds := cmp.Or(s.pod.DeletionGracePeriodSeconds, s.pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return s.stopAt.Add(time.Duration(*seconds) * time.Second)
}

// backOff is the kubelet's wait after a number of failures, from 1.
func backOff(failures int) time.Duration {
	return min(firstBackOff<<min(failures-1, 8), lastBackOff)
}
