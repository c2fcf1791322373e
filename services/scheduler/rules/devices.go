package rules

import (
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"
	"k8s.io/dynamic-resource-allocation/resourceslice/tracker"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"
)

// devices is upstream's view of devices, with one addition: a claim that an
// earlier member of the gang being planned is about to allocate looks allocated to the later ones.
type devices struct {
	fwk.SharedDRAManager
	claims gangClaims
}

type gangClaims struct {
	fwk.ResourceClaimTracker
	mu sync.Mutex
	// planned are the claims that the plan being made allocates.
	planned map[types.UID]*resourcev1.ResourceClaim
}

func (r *Rules) watchDevices(options Options, features feature.Features) error {
	group := options.Informers.Resource().V1()
	claims := assumecache.NewAssumeCache(klog.FromContext(r.ctx), group.ResourceClaims().Informer(), "ResourceClaim", "", nil)
	trackerOptions := tracker.Options{
		EnableDeviceTaintRules:   options.DeviceTaintRules,
		EnableConsumableCapacity: features.EnableDRAConsumableCapacity,
		SliceInformer:            group.ResourceSlices(),
	}
	if options.DeviceTaintRules {
		trackerOptions.TaintInformer = group.DeviceTaintRules()
	}
	slices, err := tracker.StartTracker(r.ctx, trackerOptions)
	if err != nil {
		return err
	}
	manager := dynamicresources.NewDRAManager(r.ctx, claims, slices, options.Informers)
	r.devices = &devices{SharedDRAManager: manager, claims: gangClaims{ResourceClaimTracker: manager.ResourceClaims()}}

	// A freed device can help a pod in any namespace.
	changed := onChange(func(string) { options.Changed("") })
	classes, ok := manager.DeviceClassResolver().(*extendedresourcecache.ExtendedResourceCache)
	if !ok {
		return errors.New("the device class resolver is of an unknown type")
	}
	classes.AddEventHandler(changed)
	classHandler, err := group.DeviceClasses().Informer().AddEventHandler(classes)
	if err != nil {
		return err
	}
	r.synced = append(r.synced, claims.AddEventHandler(changed).HasSynced, classHandler.HasSynced, slices.HasSynced)
	_, err = slices.AddEventHandler(changed)
	return err
}

// DeviceBacked reports whether a DeviceClass can supply an extended resource on nodes that do not advertise it.
func (r *Rules) DeviceBacked(name corev1.ResourceName) bool {
	return r.devices != nil && r.devices.DeviceClassResolver().GetDeviceClass(name) != nil
}

func (d *devices) ResourceClaims() fwk.ResourceClaimTracker {
	return &d.claims
}

func (c *gangClaims) Get(namespace, name string) (*resourcev1.ResourceClaim, error) {
	claim, err := c.ResourceClaimTracker.Get(namespace, name)
	if err != nil || claim.Status.Allocation != nil {
		return claim, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if planned := c.planned[claim.UID]; planned != nil {
		return planned, nil
	}
	return claim, nil
}

func (c *gangClaims) SignalClaimPendingAllocation(uid types.UID, allocated *resourcev1.ResourceClaim) error {
	c.mu.Lock()
	if c.planned == nil {
		c.planned = map[types.UID]*resourcev1.ResourceClaim{}
	}
	c.planned[uid] = allocated
	c.mu.Unlock()
	return c.ResourceClaimTracker.SignalClaimPendingAllocation(uid, allocated)
}

// uses reports whether the pod names one of the planned claims.
func (c *gangClaims) uses(pod *corev1.Pod) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, reference := range pod.Spec.ResourceClaims {
		for _, claim := range c.planned {
			if reference.ResourceClaimName != nil && *reference.ResourceClaimName == claim.Name {
				return true
			}
		}
	}
	return false
}

func (c *gangClaims) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.planned = nil
}
