package lifecycle

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/internal/diagnosis"
	"github.com/basalt-sh/basalt/internal/jobspec"
	"github.com/basalt-sh/basalt/internal/outbox"
	"github.com/basalt-sh/basalt/internal/prose"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
	"github.com/basalt-sh/basalt/services/controller/incident"
)

// deadlineNotice is how long before its deadline a job's end is announced.
const deadlineNotice = 10 * time.Minute

// isDeadlineNotice tells that incident from the tracker's. No signal opens it, and no failure rule or hold can put it off.
func isDeadlineNotice(open basalt.Incident) bool {
	return open.Cause == string(diagnosis.JobDeadlineNear)
}

// recordRunTime notes on a new or moved job what its queue's policies say, so that no later edit of theirs can cut the job short.
func (m *machine) recordRunTime() {
	if m.RunTime.Default == 0 {
		return
	}
	m.status.RunTime = &batch.RunTime{}
	if _, stated := jobspec.StatedDeadline(m.Job); !stated {
		m.status.RunTime.Default = &metav1.Duration{Duration: m.RunTime.Default}
	}
	if m.RunTime.Max > 0 {
		m.status.RunTime.Max = &metav1.Duration{Duration: m.RunTime.Max}
	}
}

func (m *machine) enforceActiveDeadline() {
	if m.status.Finished() {
		return
	}
	if !m.staysInOldQueue() {
		m.status.RunTime = m.status.RunTime.Loosened(m.RunTime.Max)
	}
	deadline := jobspec.DeadlineOf(m.Job, m.status.RunTime)
	end := m.runningSince().Add(deadline.Limit - m.earlierActiveTime())
	if deadline.Limit == 0 || m.status.State.Phase != vcbatch.Running || !m.due(end.Add(-deadlineNotice)) {
		m.closeDeadlineNotice(events.Resolved)
		return
	}
	m.openDeadlineNotice(deadline, wholeSecond(end))
	if m.due(end) {
		m.closeDeadlineNotice(events.Expired)
		m.act(failJob, trigger{at: m.Now, why: why{batch.ReasonDeadlineExceeded, fmt.Sprintf("the job has run for %s, the limit in %s", prose.Duration(deadline.Limit), deadline.Source("its"))}})
	}
}

func (m *machine) openDeadlineNotice(deadline jobspec.Deadline, end metav1.Time) {
	if slices.ContainsFunc(m.status.Incidents, func(open basalt.Incident) bool { return isDeadlineNotice(open) && open.Deadline.Equal(&end) }) {
		return
	}
	m.closeDeadlineNotice(events.Resolved)
	entry := diagnosis.Lookup(diagnosis.JobDeadlineNear)
	notice := basalt.Incident{
		Cause: string(entry.Cause), Class: string(entry.Class), Since: wholeSecond(m.Now), Deadline: &end, Action: basalt.ActionFail, Rule: deadline.Source("the"),
		Evidence: fmt.Sprintf("The job may run for %s in all, which is up at %s.", prose.Duration(deadline.Limit), end.UTC().Format(time.RFC3339)),
	}
	notice.Message = notice.Evidence + " Save a checkpoint. " + deadline.Mend()
	m.status.Incidents = append(m.status.Incidents, notice)
	outbox.Add(&m.status.Outbox, m.Now, events.Opened, incident.ChangeOf(events.Opened, incident.RefOf(m.Job), notice).Data)
}

func (m *machine) closeDeadlineNotice(verb events.Verb) {
	i := slices.IndexFunc(m.status.Incidents, isDeadlineNotice)
	if i < 0 {
		return
	}
	data := incident.ChangeOf(verb, incident.RefOf(m.Job), m.status.Incidents[i]).Data
	data.Interrupted = m.status.State.Phase != vcbatch.Running
	outbox.Add(&m.status.Outbox, m.Now, verb, data)
	m.status.Incidents = slices.Delete(m.status.Incidents, i, i+1)
}
