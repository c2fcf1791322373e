package diagnosis

import (
	scheduling "github.com/basalt-sh/basalt/pkg/apis/scheduling/v1beta1"
	"github.com/basalt-sh/basalt/pkg/events"
)

func inClass(class events.Class, entries []Entry) []Entry {
	for i := range entries {
		entries[i].Class = class
	}
	return entries
}

func benignEntries() []Entry {
	entries := []Entry{{
		Cause:   ProgressScheduled,
		Meaning: "The pod was created, admitted or given a node.",
		Reasons: []string{"Scheduled", "SuccessfulCreate", "QuotaReserved", "Admitted", "CreatedWorkload", "Binding", "PodBindSuccessful"},
	}, {
		Cause:   ProgressVolume,
		Meaning: "A volume is being provisioned, attached or mounted.",
		Reasons: []string{
			"WaitForFirstConsumer", "WaitForPodScheduled", "ExternalProvisioning", "Provisioning", "ProvisioningSucceeded",
			"SuccessfulAttachVolume", "SuccessfulMountVolume", "AlreadyMountedVolume", "VolumePermissionChangeInProgress",
			"ExternalExpanding", "Resizing", "FileSystemResizeRequired", "FileSystemResizeSuccessful", "VolumeResizeSuccessful",
		},
	}, {
		Cause:   ProgressImage,
		Meaning: "An image is being pulled, or is on the node.",
		Reasons: []string{"Pulling", "Pulled", "ImageStreaming"},
	}, {
		Cause:   ProgressContainer,
		Meaning: "A container is being set up, has started, or has ended well.",
		Reasons: []string{
			"Created", "Started", "Completed", "ContainerCreating", "PodInitializing", "AddedInterface",
			"ContainersNotInitialized", "ContainersNotReady", "PodCompleted",
		},
	}, {
		Cause:   ProgressScaleUp,
		Meaning: "An autoscaler is adding a node for the pod.",
		Reasons: []string{"TriggeredScaleUp", "ScaledUpGroup", "Nominated", "NominatePod"},
	}, {
		Cause:   ProgressNode,
		Meaning: "A node is starting or is healthy.",
		Reasons: []string{
			"NodeReady", "NodeSchedulable", "RegisteredNode", "NodeAllocatableEnforced", "NodeHasSufficientMemory",
			"NodeHasNoDiskPressure", "NodeHasSufficientPID", "NodeHasSufficientDisk", "KubeletReady", "InvalidDiskCapacity",
		},
	}, {
		Cause:   ProgressOther,
		Meaning: "Any other Event of type Normal.",
	}}
	for i := range entries {
		entries[i].Mend = "Nothing needs mending."
		entries[i].proof = nothingToClear()
	}
	return inClass(events.Benign, entries)
}

// placementEntries are the recoverable causes that keep a pod from existing or from getting a node.
func placementEntries() []Entry {
	return inClass(events.Recoverable, []Entry{{
		Cause: QuotaExceeded, Specificity: specific, proof: podScheduled(),
		Meaning: "A ResourceQuota or a queue's share is used up.",
		Mend:    "Wait for other work to end, request less, or raise the quota.",
		Reasons: []string{"OverQuota", "OverLimit", "NonPreemptibleOverQuota", scheduling.ReasonQueueCapability, scheduling.ReasonQueueGuarantee},
	}, {
		Cause: AdmissionWebhookUnavailable, Specificity: specific, proof: podExists(),
		Meaning: "The API server could not get an answer from an admission webhook.",
		Mend:    "Bring the webhook's service back, or remove its configuration.",
	}, {
		Cause: CapacityInsufficient, Specificity: general, proof: podScheduled(),
		Meaning: "No node has enough free resources.",
		Mend:    "Wait for room, add nodes, or lower the pod's requests.",
	}, {
		Cause: CapacityNoScaleUp, Specificity: general, proof: podScheduled(),
		Meaning: "The autoscaler cannot add a node that would help.",
		Mend:    "Raise the node group's limit or the cloud quota, or ask for a shape that a node group offers.",
		Reasons: []string{"NotTriggerScaleUp", "FailedScaleUp", "FailedToScaleUpGroup", "ScaleUpFailed", "ScaleUpTimedOut", "InsufficientCapacityError", "NoCompatibleInstanceTypes"},
	}, {
		Cause: SchedulingTaint, Specificity: general, proof: podScheduled(),
		Meaning: "Every node is cordoned or has a taint that the pod does not tolerate.",
		Mend:    "Add a toleration, or wait for the taint to be lifted.",
	}, {
		Cause: SchedulingConstraints, Specificity: general, proof: podScheduled(),
		Meaning: "No node meets the pod's selector, affinity, spread, ports or volume topology.",
		Mend:    "Loosen the constraint, or add a node that meets it.",
		Reasons: []string{scheduling.ReasonSchedulingGated, scheduling.ReasonTopologyUnknown},
	}, {
		Cause: SchedulingGang, Specificity: vague, proof: podScheduled(),
		Meaning: "The pod waits for its turn, or for the rest of its gang to fit.",
		Mend:    "Wait, or lower minAvailable. The PodGroup's conditions say what is short.",
	}, {
		Cause: SchedulingConflict, Specificity: vague, proof: podScheduled(),
		Meaning: "A write lost a race or timed out, and will be tried again.",
		Mend:    "Wait for the next attempt. If it lasts, look for two controllers or schedulers that act on the pod.",
	}, {
		Cause: VolumeClaimUnbound, Specificity: general, proof: claimsBound(),
		Meaning: "A PersistentVolumeClaim has no volume yet.",
		Mend:    "Check that the claim's StorageClass exists and that its provisioner runs, or create a matching PersistentVolume.",
		Reasons: []string{"VolumeMismatch", "ClaimLost", "ClaimMisbound", scheduling.ReasonWaitingForVolumes},
	}, {
		Cause: VolumeClaimMissing, Specificity: specific, proof: claimsExist(),
		Meaning: "A PersistentVolumeClaim does not exist, or is being deleted.",
		Mend:    "Create the claim in the pod's namespace, or correct claimName.",
	}, {
		Cause: VolumeProvisionRetry, Specificity: specific, proof: claimsBound(),
		Meaning: "Provisioning a volume failed and is being retried.",
		Mend:    "Check the claim's StorageClass, the provisioner's logs and the storage quota.",
	}})
}

// startEntries are the recoverable causes that show once a pod has a node.
func startEntries() []Entry {
	return inClass(events.Recoverable, []Entry{{
		Cause: ConfigMissingObject, Specificity: specific, proof: containerConfigured(),
		Meaning: "A ConfigMap, Secret, ServiceAccount or other object that the pod names, or a key of it, does not exist.",
		Mend:    "Create the object or key in the pod's namespace, or mark the reference optional.",
	}, {
		Cause: ConfigCacheSync, Specificity: general, proof: containerConfigured(), NodeLocal: true,
		Meaning: "The kubelet has not yet been able to read a ConfigMap, Secret or token.",
		Mend:    "Wait for the next attempt. If it lasts, check the node's connection to the API server.",
	}, {
		Cause: VolumeAttachRetry, Specificity: specific, proof: volumesMounted(), NodeLocal: true,
		Meaning: "Attaching a volume to the node failed and is being retried.",
		Mend:    "Check the VolumeAttachment and the CSI controller's logs.",
	}, {
		Cause: VolumeMultiAttach, Specificity: specific, proof: volumesMounted(),
		Meaning: "A volume that one node may use at a time is still attached to another.",
		Mend:    "Wait for the other pod to release it, or use a ReadWriteMany volume.",
	}, {
		Cause: VolumeMountRetry, Specificity: vague, proof: containerConfigured(), NodeLocal: true,
		Meaning: "Mounting a volume failed or timed out, and is being retried.",
		Mend:    "Check that the node can reach the storage, and the CSI node plugin's logs.",
	}, {
		Cause: VolumeDriverNotReady, Specificity: specific, proof: volumesMounted(), NodeLocal: true,
		Meaning: "The volume's CSI driver is not running on the node.",
		Mend:    "Install the driver, and let its DaemonSet tolerate the node's taints.",
	}, {
		Cause: NetworkIPExhausted, Specificity: specific, proof: sandboxReady(), NodeLocal: true,
		Meaning: "The node's network has no address left for the pod.",
		Mend:    "Wait for other pods to end, or widen the pod address range.",
	}, {
		Cause: NetworkSandbox, Specificity: general, proof: sandboxReady(), NodeLocal: true,
		Meaning: "The network of the pod's sandbox could not be set up.",
		Mend:    "Check the CNI plugin's pod on the node.",
		Reasons: []string{"SandboxChanged", "NetworkNotReady", "ErrorAddingLogicalPort", "NoNetworkFound"},
	}, {
		Cause: ImageRateLimited, Specificity: specific, proof: imagePresent(),
		Meaning: "The registry or the kubelet is limiting pulls.",
		Mend:    "Wait, pull with credentials, or use a mirror.",
	}, {
		Cause: ImageRegistryUnavailable, Specificity: general, proof: imagePresent(),
		Meaning: "The registry could not be reached, or the pull broke off.",
		Mend:    "Check the registry's host name, health and certificate, and the node's DNS and proxy.",
	}, {
		Cause: ImageBackoff, Specificity: vague, proof: imagePresent(),
		Meaning: "The kubelet waits before it pulls again; the last pull error has the real cause.",
		Mend:    "See the pod's last \"Failed to pull image\" Event.",
	}, {
		Cause: RuntimeHandlerMissing, Specificity: specific, proof: sandboxReady(), NodeLocal: true,
		Meaning: "The node's container runtime does not have the handler that the pod's RuntimeClass names.",
		Mend:    "Install that runtime on the node (for nvidia, the NVIDIA Container Toolkit), or limit the RuntimeClass to the nodes that have it.",
	}, {
		Cause: RuntimeSandbox, Specificity: general, proof: sandboxReady(), NodeLocal: true,
		Meaning: "The node's container runtime could not start the pod's sandbox.",
		Mend:    "Check the container runtime's log on the node, and the pod's RuntimeClass if it has one.",
	}, {
		Cause: RuntimeBusy, Specificity: general, proof: containerRan(), NodeLocal: true,
		Meaning: "The node's container runtime is slow, restarting or short of something.",
		Mend:    "Check the node's load, disk and container runtime.",
		Reasons: []string{"FailedKillPod", "ExceededGracePeriod", "FailedCreatePodContainer", "FailedPodSandBoxStatus", "KillContainerError", "KillPodSandboxError", "FailedPrepareDynamicResources"},
	}, {
		Cause: ContainerProbeFailed, Specificity: general, proof: containerReady(),
		Meaning: "A startup, readiness or liveness probe failed.",
		Mend:    "Check the probe's port and path, or give the container longer.",
		Reasons: []string{"Unhealthy", "ProbeWarning", "ProbeError"},
	}, {
		Cause: ContainerCrashBackoff, Specificity: vague, proof: containerUp(),
		Meaning: "A container or its postStart hook keeps failing, and the kubelet waits before restarting it.",
		Mend:    "Read the last run's output with kubectl logs --previous.",
		Reasons: []string{"CrashLoopBackOff", "FailedPostStartHook", "PostStartHookError"},
	}, {
		Cause: NodeNotReady, Specificity: general, proof: nodeReady(), NodeLocal: true, nodeDown: true,
		Meaning: "The node has stopped reporting, or reports that it is not ready.",
		Mend:    "Check the node's kubelet and network. Its pods are evicted after five minutes by default.",
		Reasons: []string{"NodeNotReady", "KubeletNotReady", "NodeStatusUnknown", "NodeStatusNeverUpdated", "KubeletSetupFailed"},
	}, {
		Cause: NodePressure, Specificity: general, proof: nodeRelieved(), NodeLocal: true,
		Meaning: "The node is short of memory, disk or process ids, and may evict pods.",
		Mend:    "Free the resource on the node, and set requests close to real usage.",
		Reasons: []string{
			"NodeHasDiskPressure", "NodeHasInsufficientMemory", "NodeHasInsufficientPID", "NodeOutOfDisk",
			"EvictionThresholdMet", "FreeDiskSpaceFailed", "ImageGCFailed", "SystemOOM",
		},
	}, {
		Cause: NodeNoStatus, Specificity: vague, proof: statusReported(), NodeLocal: true,
		Meaning: "The pod has a node, but its kubelet has reported no container status.",
		Mend:    "Check the node's kubelet.",
	}, {
		Cause: NodeUnhealthy, Specificity: specific, proof: reportsWithdrawn(), NodeLocal: true,
		Meaning: "A health agent reports a fault of the node, or the kubelet reports one of the pod's devices as unhealthy.",
		Mend:    "Repair the node. To move a job off such a node, give its FailurePolicy a Retry rule for this cause.",
	}, {
		Cause: PodStuckTerminating, Specificity: specific, proof: podGone(), NodeLocal: true, nodeDown: true,
		Meaning: "The pod is past its grace period on a node that is not ready, and its name blocks the replacement.",
		Mend:    "Bring the node back or delete it, or delete the pod by force.",
	}, {
		Cause: JobStalled, Specificity: general, proof: progressLogged(),
		Meaning: "No pod of a running job has logged progress for as long as its failure policy allows.",
		Mend:    "Look for a rank that waits for the others, or for storage. If the job is only quiet, raise stall.after.",
	}, {
		Cause: JobDeadlineNear, Specificity: general, proof: deadlinePutOff(),
		Meaning: "A running job has ten minutes or less left of its active deadline. No failure rule changes that.",
		Mend:    "Save a checkpoint, or raise the annotation basalt.sh/active-deadline as far as the job's queue allows.",
	}})
}

func disruptionEntries() []Entry {
	entries := []Entry{{
		Cause:   PodPreempted,
		Meaning: "The pod's room went to more important work.",
		Mend:    "Raise the job's priority or its queue's share, and save checkpoints.",
		Reasons: []string{"Preempted", "Preempting", "PreemptionByScheduler", "PreemptionByKubeScheduler", "Evict", "EvictedDueToPreempted"},
	}, {
		Cause:   PodEvicted,
		Meaning: "The pod was evicted through the API, as by a drain.",
		Mend:    "Save checkpoints, or protect the job with a PodDisruptionBudget.",
		Reasons: []string{"EvictionByEvictionAPI", "Descheduled", "EvictedByVPA"},
	}, {
		Cause:   PodDeleted,
		Meaning: "The pod was deleted before it had finished.",
		Mend:    "The API server's audit log tells who deleted it.",
	}, {
		Cause: NodePressureEviction, NodeLocal: true,
		Meaning: "The node ran short of memory, disk or process ids, and evicted or refused the pod.",
		Mend:    "Set requests close to real usage, ephemeral-storage included.",
	}, {
		Cause: NodeShutdown, NodeLocal: true, nodeDown: true,
		Meaning: "The node was shut down, restarted, reclaimed or scaled away.",
		Mend:    "Save checkpoints, or run on nodes that are not reclaimed.",
		Reasons: []string{
			"Shutdown", "NodeShutdown", "Terminated", "Rebooted", "ScaleDown", "SpotInterrupted", "SpotInterruption",
			"TerminatingOnInterruption", "InstanceTerminating", "InstanceStopping", "DisruptionTerminating", "PreemptScheduled",
		},
	}, {
		Cause:   NodeMaintenance,
		Meaning: "The node is marked for maintenance or scale-down, which explains a pod that ends there.",
		Mend:    "Save checkpoints, or run on nodes that are not reclaimed.",
	}, {
		Cause: NodeLost, NodeLocal: true, nodeDown: true,
		Meaning: "The node stopped answering or was removed, or it lost the pod's containers.",
		Mend:    "Check what happened to the node.",
		Reasons: []string{"NodeLost", "NodeControllerEviction", "DeletionByTaintManager", "DeletionByPodGC", "RemovingNode", "DeletingNode", "ContainerStatusUnknown"},
	}, {
		Cause: NodeAdmissionRejected, NodeLocal: true,
		Meaning: "The kubelet refused a pod that the scheduler had sent it.",
		Mend:    "If it repeats, look for static pods, a second scheduler or changing labels on the node.",
		Reasons: []string{
			"NodeAffinity", "MatchNodeSelector", "NodePorts", "PodFitsHostPorts", "NodeName", "TaintToleration",
			"TopologyAffinityError", "SMTAlignmentError", "PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch",
			"InvalidNodeInfo", "PodFeatureUnsupported", "VolumeAttachmentLimitExceeded",
		},
	}, {
		Cause: NodeDeviceAdmission, NodeLocal: true,
		Meaning: "The kubelet could not give the pod its devices.",
		Mend:    "Check the device plugin and the devices' health on the node.",
		Reasons: []string{"DeletionByDeviceTaintManager"},
	}}
	for i := range entries {
		entries[i].Specificity = specific
		entries[i].proof = podSpared()
	}
	return inClass(events.Disruption, entries)
}

func unrecoverableEntries() []Entry {
	entries := []Entry{{
		Cause: ImageInvalidName, proof: imagePresent(),
		Meaning: "The image reference cannot be parsed.",
		Mend:    "Correct the image reference: look for capitals, spaces and unexpanded variables.",
		Reasons: []string{"InvalidImageName"},
	}, {
		Cause: ImageNotFound, proof: imagePresent(),
		Meaning: "The registry has no such repository, tag or digest.",
		Mend:    "Correct the image's name or tag, or push the image.",
	}, {
		Cause: ImageAccessDenied, proof: imagePresent(),
		Meaning: "The registry refused the pull. Some say this of a repository that does not exist.",
		Mend:    "Check the image's name, and give the pod an imagePullSecret that may read it.",
	}, {
		Cause: ImagePlatformMismatch, proof: imageRuns(),
		Meaning: "The image was not built for the node's architecture, operating system or runtime.",
		Mend:    "Build the image for the node's platform, or select nodes by kubernetes.io/arch.",
	}, {
		Cause: ImageNeverPull, proof: imagePresent(),
		Meaning: "The image is not on the node, and imagePullPolicy is Never.",
		Mend:    "Load the image onto the node, or change imagePullPolicy.",
		Reasons: []string{"ErrImageNeverPull"},
	}, {
		Cause: ContainerBadCommand, proof: containerRan(),
		Meaning: "The container's command or working directory is missing or cannot be used.",
		Mend:    "Correct command, args or workingDir, or add the executable to the image.",
	}, {
		Cause: SecurityRejected, proof: containerRan(),
		Meaning: "A security setting or an admission policy forbids the pod.",
		Mend:    "Change the securityContext or the image's user, or whatever else the policy's message asks for.",
		Reasons: []string{"SysctlForbidden", "SysctlUnsupported"},
	}, {
		Cause: SpecInvalid, proof: containerRan(),
		Meaning: "The pod is invalid, or breaks a LimitRange or what a quota requires.",
		Mend:    "Correct the field that the message names in the pod template.",
		Reasons: []string{"FailedValidation"},
	}, {
		Cause: VolumeInvalidParameters, proof: volumesUsable(),
		Meaning: "The claim, its StorageClass or the mount asks for something that cannot be done.",
		Mend:    "Correct the parameter, access mode, volume mode or mount that the message names.",
	}, {
		Cause: LimitOOMKilled, proof: containerUp(),
		Meaning: "The container was killed for lack of memory.",
		Mend:    "Raise the container's memory limit, or use less memory.",
		Reasons: []string{"OOMKilled"},
	}, {
		Cause: LimitEphemeralStorage, proof: podSpared(),
		Meaning: "The pod wrote more than its own ephemeral-storage limit or an emptyDir's sizeLimit.",
		Mend:    "Raise the limit, or write to a persistent volume.",
	}, {
		Cause: LimitDeadline, proof: podSpared(),
		Meaning: "The pod ran past its activeDeadlineSeconds.",
		Mend:    "Raise activeDeadlineSeconds.",
		Reasons: []string{"DeadlineExceeded"},
	}}
	for i := range entries {
		entries[i].Specificity = decisive
	}
	return inClass(events.Unrecoverable, entries)
}

func unknownEntries() []Entry {
	return inClass(events.Unknown, []Entry{{
		Cause: ContainerFailed, Specificity: general, proof: containerUp(),
		Meaning: "A container exited with a code other than 0.",
		Mend:    "Read the container's output with kubectl logs.",
	}, {
		Cause: Unknown, proof: podStarted(),
		Meaning: "No rule recognises the signal.",
		Mend:    "Read the message. A FailurePolicy rule can match it by reason or message.",
	}})
}
