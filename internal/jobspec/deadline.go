package jobspec

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// StatedDeadline returns the deadline in a Job's annotation, if it has a valid one.
func StatedDeadline(job *batch.Job) (time.Duration, bool) {
	text, set := job.Annotations[basalt.ActiveDeadlineAnnotation]
	if !set {
		return 0, false
	}
	limit, err := time.ParseDuration(text)
	if err != nil || limit <= 0 {
		return 0, false
	}
	return limit, true
}

// HasDefaultDeadline reports whether the deadline in a stored Job's annotation is the one that admission took from its queue.
func HasDefaultDeadline(job *batch.Job) bool {
	queueHadOne := job.Status.RunTime != nil || job.Status.Attempt == 0
	return queueHadOne && metav1.HasAnnotation(job.ObjectMeta, basalt.ActiveDeadlineAnnotation) &&
		len(job.ManagedFields) > 0 && !WroteDeadline(job)
}

// WroteDeadline reports whether a client wrote a Job's deadline. No field manager owns a value that a webhook set.
func WroteDeadline(job *batch.Job) bool { return slices.ContainsFunc(job.ManagedFields, ownsDeadline) }

func ownsDeadline(manager metav1.ManagedFieldsEntry) bool {
	var fields struct {
		Metadata struct {
			Annotations map[string]*struct{} `json:"f:annotations"`
		} `json:"f:metadata"`
	}
	return manager.FieldsV1 == nil || json.Unmarshal(manager.FieldsV1.GetRawBytes(), &fields) != nil ||
		fields.Metadata.Annotations["f:"+basalt.ActiveDeadlineAnnotation] != nil
}

// Deadline is the limit on the time that a Job spends Running.
type Deadline struct {
	// Limit is 0 if there is none.
	Limit   time.Duration
	stated  bool
	runTime *batch.RunTime
}

// DeadlineOf returns a Job's own deadline, or else its queue's default, and at most its queue's ceiling. The run time may be nil.
func DeadlineOf(job *batch.Job, runTime *batch.RunTime) Deadline {
	d := Deadline{runTime: runTime}
	if d.Limit, d.stated = StatedDeadline(job); !d.stated && runTime != nil && runTime.Default != nil {
		d.Limit = runTime.Default.Duration
	}
	if most := runTime.Ceiling(); most > 0 && (d.Limit == 0 || d.Limit > most) {
		d.Limit, d.stated = most, false
	}
	return d
}

// Source says where the limit is written, after a word such as "the" or "its".
func (d Deadline) Source(article string) string {
	if d.stated {
		return article + " annotation " + basalt.ActiveDeadlineAnnotation
	}
	return article + " queue's runTime"
}

// Mend says how to give the job longer.
func (d Deadline) Mend() string {
	switch most := d.runTime.Ceiling(); {
	case d.runTime == nil:
		return "Raise or remove the annotation to give it longer."
	case most == 0:
		return fmt.Sprintf("Raise the annotation %s to give it longer.", basalt.ActiveDeadlineAnnotation)
	case d.Limit < most:
		return fmt.Sprintf("Raise the annotation %s to give it longer, up to the %s that its queue allows.", basalt.ActiveDeadlineAnnotation, most)
	}
	return "Its queue allows no longer, unless an administrator raises runTime.max in the QueuePolicy."
}
