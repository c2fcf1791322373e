package v1alpha1

import vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

// Finished reports whether the job has reached a final phase. Aborted is not final: it can be resumed.
func (s *JobStatus) Finished() bool {
	phase := s.State.Phase
	return phase == vcbatch.Completed || phase == vcbatch.Failed || phase == vcbatch.Terminated
}
