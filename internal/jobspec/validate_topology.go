package jobspec

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"
	vcscheduling "volcano.sh/apis/pkg/apis/scheduling/v1beta1"

	"github.com/basalt-sh/basalt/internal/review"
)

// CheckTopology refuses a network topology that is a requirement, which Basalt
// cannot promise to meet, and warns of one that is a preference.
func CheckTopology(report *review.Report, topology *vcscheduling.NetworkTopologySpec, path *field.Path) {
	if topology == nil {
		return
	}
	if topology.HighestTierAllowed != nil && topology.HighestTierName != "" {
		report.Forbidden(path, "has both highestTierAllowed and highestTierName; remove one")
	}
	if topology.Mode == vcscheduling.SoftNetworkTopologyMode {
		report.Warn(path, "is ignored: Basalt does not place by network tier; pod affinity can keep pods close")
		return
	}
	report.Forbidden(path, "Basalt does not place by network tier, so it cannot honour mode hard; "+
		"use a required pod affinity on a topology label, or set mode: soft")
}

// CheckJobTopology is CheckTopology for the type that Jobs use.
func CheckJobTopology(report *review.Report, topology *vcbatch.NetworkTopologySpec, path *field.Path) {
	CheckTopology(report, groupTopology(topology), path)
}

func (v *validator) checkPartitions(task *vcbatch.TaskSpec, taskPath *field.Path) {
	partitions, path := task.PartitionPolicy, taskPath.Child("partitionPolicy")
	if partitions == nil {
		return
	}
	size := int64(partitions.PartitionSize)
	if want := int64(partitions.TotalPartitions) * size; int64(task.Replicas) != want {
		v.Invalid(taskPath.Child("replicas"), task.Replicas, "must be totalPartitions times partitionSize, which is %d", want)
	}
	if want := int64(partitions.MinPartitions) * size; want > 0 && int64(taskMinimum(task)) != want {
		v.Invalid(taskPath.Child("minAvailable"), taskMinimum(task), "must be minPartitions times partitionSize, which is %d; or leave it out", want)
	}
	v.Warn(path, "is ignored in placement: pods get their partition's label, but a partition is not placed as a unit")
	CheckJobTopology(&v.Report, partitions.NetworkTopology, path.Child("networkTopology"))
}

func (v *validator) checkNUMA(policy vcbatch.NumaPolicy, path *field.Path) {
	switch policy {
	case vcbatch.BestEffort:
		v.Warn(path, "is ignored: Basalt does not place by NUMA node")
	case vcbatch.Restricted, vcbatch.SingleNumaNode:
		v.Invalid(path, policy, "Basalt does not place by NUMA node; remove it, and select nodes whose kubelet has this topology policy")
	}
}
