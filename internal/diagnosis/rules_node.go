package diagnosis

// evictionTopic tells a pod that overran its own limit from one that the node pushed out.
func evictionTopic() Topic {
	return Topic{
		Name:    "Evicting the pod",
		Reasons: []string{"Evicted", "TerminationByKubelet"},
		Phrases: []string{"^the node was low on resource", "^preempted to accommodate"},
		Rules: []Rule{
			when(NodePressureEviction, "the node was low on", "the node had condition", "the node has conditions"),
			when(LimitEphemeralStorage, "exceeded its local ephemeral storage limit", "ephemeral local storage usage exceeds", "usage of emptydir volume"),
			when(NodeShutdown, "node shutdown", "node is shutting down"),
			when(PodPreempted, "preempted in order to", "preempted to accommodate", "because of preempt", "because of reclaim"),
			when(PodEvicted, "^evicted pod"),
		},
		Otherwise: NodePressureEviction,
	}
}

func taintEvictionTopic() Topic {
	return Topic{
		Name:      "Clearing a tainted node",
		Reasons:   []string{"TaintManagerEviction"},
		Rules:     []Rule{when(ProgressNode, "^cancelling deletion")}, //nolint:misspell // Kubernetes' spelling.
		Otherwise: NodeLost,
	}
}

func nodeAdmissionTopic() Topic {
	return Topic{
		Name:    "Admission by the kubelet",
		Reasons: []string{"UnexpectedAdmissionError"},
		Phrases: []string{"^pod was rejected:", "^pod predicate", "^predicate ... failed:", "node didn't have enough resource"},
		Rules: []Rule{
			when(NodeDeviceAdmission, "allocate failed due to", "update plugin resources failed", "healthy devices", "devices unavailable"),
			when(NodeShutdown, "node is shutting down"),
			when(NodePressureEviction, "the node had condition"),
		},
		Otherwise: NodeAdmissionRejected,
	}
}

func appArmorTopic() Topic {
	return Topic{
		Name:      "Enforcing AppArmor",
		Reasons:   []string{"AppArmor"},
		Phrases:   []string{"^cannot enforce apparmor"},
		Rules:     []Rule{when(ConfigMissingObject, "is not loaded")},
		Otherwise: SecurityRejected,
	}
}
