package kubelet

import (
	"cmp"
	"fmt"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/basalt-sh/basalt/internal/sandbox/sim"
)

const (
	throttledFor    = 10 * time.Second
	defaultSlowPull = "10s"
)

// pull is the progress of one container's image.
type pull struct {
	image string
	done  bool
	// first is when the first attempt began, and began when the current one did, if one is under way.
	first, began time.Time
	failures     int
	failedAt     time.Time
	lastError    string
}

// pullImage reports whether the container's image is there. After a failure it shows ErrImagePull,
// then ImagePullBackOff until the next attempt, which comes after 10 s, 20 s and so on.
func (s *step) pullImage(c *container) bool {
	spec := c.spec(s.pod)
	if c.pull.image != spec.Image {
		c.pull, c.status.Image = pull{image: spec.Image}, spec.Image
	}
	if c.pull.done {
		return true
	}
	name, err := reference.ParseDockerRef(spec.Image)
	switch {
	case err != nil:
		s.refuseImage(c, "InvalidImageName", "InspectFailed",
			fmt.Sprintf("Failed to apply default image tag %q: couldn't parse image name %q: %v", spec.Image, spec.Image, err))
	case spec.ImagePullPolicy == corev1.PullNever && reference.Domain(name) == sim.MissingHost:
		s.refuseImage(c, "ErrImageNeverPull", "ErrImageNeverPull", fmt.Sprintf("Container image %q is not present with pull policy of Never", spec.Image))
	case c.pull.failures > 0 && !s.reached(c.pull.failedAt.Add(backOff(c.pull.failures))):
		s.backOffPull(c)
	default:
		s.attemptPull(c, name)
	}
	return c.pull.done
}

func (s *step) refuseImage(c *container, state, eventReason, message string) {
	c.wait(state, message)
	if s.due(&c.complaint, message) {
		s.emit(c.event(corev1.EventTypeWarning, eventReason, message))
		s.emit(c.event(corev1.EventTypeWarning, "Failed", "Error: "+state))
	}
}

func (s *step) backOffPull(c *container) {
	if !s.reached(c.pull.failedAt.Add(2 * relistLag)) {
		return
	}
	message := fmt.Sprintf("Back-off pulling image %q", c.pull.image)
	c.wait("ImagePullBackOff", message+": ErrImagePull: "+c.pull.lastError)
	if s.due(&c.complaint, message) {
		s.emit(c.event(corev1.EventTypeNormal, "BackOff", message))
		s.emit(c.event(corev1.EventTypeWarning, "Failed", "Error: ImagePullBackOff"))
	}
}

func (s *step) attemptPull(c *container, name reference.Named) {
	p := &c.pull
	if p.began.IsZero() {
		p.began, p.first, c.complaint = s.now, cmp.Or(p.first, s.now), repeater{}
		s.emit(c.event(corev1.EventTypeNormal, "Pulling", fmt.Sprintf("Pulling image %q", p.image)))
	}
	if reference.Domain(name) == sim.SlowHost {
		duration, err := ParseDuration(cmp.Or(s.pod.Annotations[sim.PullFor], defaultSlowPull))
		if err != nil {
			s.complain(c, fmt.Sprintf("annotation %s: %v", sim.PullFor, err))
		}
		if err != nil || !s.reached(p.began.Add(duration)) {
			return
		}
	}
	took := s.now.Sub(p.began).Round(time.Millisecond)
	p.began = time.Time{}
	if p.lastError = registryError(name, s.now.Sub(p.first)); p.lastError == "" {
		p.done = true
		s.emit(c.event(corev1.EventTypeNormal, "Pulled",
			fmt.Sprintf("Successfully pulled image %q in %s (%s including waiting). Image size: 1048576 bytes.", p.image, took, took)))
		return
	}
	p.failures++
	p.failedAt = s.now
	c.wait("ErrImagePull", p.lastError)
	s.emit(c.event(corev1.EventTypeWarning, "Failed", fmt.Sprintf("Failed to pull image %q: %s", p.image, p.lastError)))
	s.emit(c.event(corev1.EventTypeWarning, "Failed", "Error: ErrImagePull"))
	s.backOffPull(c)
}

// registryError is what containerd says of a pull from one of the hosts that misbehave, or empty if the pull succeeds.
func registryError(name reference.Named, sinceFirstPull time.Duration) string {
	host, version := reference.Domain(name), ""
	if digested, ok := name.(reference.Digested); ok {
		version = digested.Digest().String()
	} else if tagged, ok := name.(reference.Tagged); ok {
		version = tagged.Tag()
	}
	url := fmt.Sprintf("https://%s/v2/%s/manifests/%s", host, reference.Path(name), version)
	prefix := fmt.Sprintf("failed to pull and unpack image %q: failed to resolve reference %q: ", name, name)
	switch {
	case host == sim.MissingHost:
		return fmt.Sprintf("rpc error: code = NotFound desc = %s%s: not found", prefix, name)
	case host == sim.DeniedHost:
		return fmt.Sprintf("%sunexpected status from HEAD request to %s: 401 Unauthorized", prefix, url)
	case host == sim.ThrottledHost && sinceFirstPull < throttledFor:
		return fmt.Sprintf("%sunexpected status from HEAD request to %s: 429 Too Many Requests", prefix, url)
	case host == sim.UnreachableHost:
		return fmt.Sprintf("%sfailed to do request: Head %q: dial tcp 192.0.2.1:443: connect: connection refused", prefix, url)
	}
	return ""
}
