package failurepolicy

import "time"

// These bound free restarts, for Jobs and for other controllers' workloads alike.
const (
	// MaxUnconfirmed is how many free restarts a log alone earns for hardware, between steady runs.
	MaxUnconfirmed = 3
	// SteadyRun is how long a job or a container must run for its next failure not to be a quick one.
	SteadyRun = 10 * time.Minute
	// HealthyRun is how long a job must run for its disruptions, and the nodes that it stays off, to be forgotten.
	HealthyRun = time.Hour
	// VictimWindow is how long after a peer has gone a pod may notice. Collectives time out within 30 minutes.
	VictimWindow = 35 * time.Minute
)
