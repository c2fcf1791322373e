package diagnosis

func bindingTopic() Topic {
	return Topic{
		Name:      "Binding a claim",
		Reasons:   []string{"FailedBinding"},
		Rules:     []Rule{when(VolumeClaimMissing, "^ephemeral volume")},
		Otherwise: VolumeClaimUnbound,
	}
}

func provisionTopic() Topic {
	return Topic{
		Name:    "Provisioning a volume",
		Reasons: []string{"ProvisioningFailed"},
		Phrases: []string{"^failed to provision volume"},
		Rules: []Rule{
			// Drivers also answer InvalidArgument for what is absent, full or slow just now.
			when(VolumeProvisionRetry,
				"not found", "no such file or directory", "failed to fetch", "failed to get", "deadline exceeded", "timed out",
				"connection refused", "try again", "already exists", "code = resourceexhausted", "code = unavailable", "code = aborted",
				"quota exceeded", "exceeded quota", "not enough", "no available topology", "no topology key", "zones from topology", "not ready"),
			when(VolumeInvalidParameters, append(unusableVolumePhrases(),
				"code = invalidargument", "code = outofrange", "invalid aws volumetype", "invalid option", "invalid parameter",
				"invalid parameters", "unknown parameter", "failed to strip csi parameters", "selector is not supported",
				"does not support block volume provisioning", "only support readwriteonce", "only supports readwriteonce",
				"invalidparametervalue:", "invalidparametercombination:", "invalid value for field", "is not supported sku/storageaccounttype",
				"is not a supported sku/storageaccounttype", "error 400: ... invalid:")...),
		},
		Otherwise: VolumeProvisionRetry,
	}
}

// unusableVolumePhrases say that a volume can never be used in the way asked for.
func unusableVolumePhrases() []string {
	return []string{
		"invalid accessmodes", "unsupported access mode", "access mode not supported", "access mode is not supported",
		"volume capability not supported", "volume capabilities not supported", "volume capabilities ... not supported",
		"only supported for block", "only supported on rbd", "has volumemode ... but is specified in",
		"unsupported fstype", "unsupported filesystem type",
		"code = invalidargument ... not supported", "code = invalidargument ... is invalid", "code = invalidargument ... missing required",
	}
}

func driverPhrases() []string {
	return []string{
		"not found in the list of registered csi drivers", "does not contain driver", "failed to get csi client",
		`csinode.storage.k8s.io "" not found`, `csinodes.storage.k8s.io "" not found`, "no volume plugin matched",
		"dial unix ... connection refused", "dial unix ... no such file or directory", "failed to get plugin from volumespec",
	}
}

func attachTopic() Topic {
	return Topic{
		Name:    "Attaching a volume",
		Reasons: []string{"FailedAttachVolume"},
		Phrases: []string{"^attachvolume.attach failed", "^multi-attach error"},
		Rules: []Rule{
			when(VolumeMultiAttach, multiAttachPhrases()...),
			when(VolumeDriverNotReady, driverPhrases()...),
			when(VolumeInvalidParameters, unusableVolumePhrases()...),
		},
		Otherwise: VolumeAttachRetry,
	}
}

func multiAttachPhrases() []string {
	return []string{
		"multi-attach error", "already exclusively attached", "already used by pod(s)", "waiting for detach", "is already being used by",
		"already attached to", "currently attached to", "attached to another", "attached to a different", ": volumeinuse:",
		"readwriteoncepod access mode",
	}
}

func missingObjectPhrases() []string {
	return []string{
		`secret "" not found`, `secrets "" not found`, `configmap "" not found`, `configmaps "" not found`,
		`serviceaccount "" not found`, `serviceaccounts "" not found`, "couldn't find key", "references non-existent",
		"couldn't get secret ... not found", "failed to get secretproviderclass",
	}
}

func cacheSyncPhrases() []string {
	return []string{
		"failed to sync secret cache", "failed to sync configmap cache", "couldn't propagate object cache", `"" not registered`,
		"no relationship found between node", "no path found to object", "failed to fetch token", "services have not yet been read",
	}
}

func mountTopic() Topic {
	return Topic{
		Name:    "Mounting a volume",
		Reasons: []string{"FailedMount", "FailedMapVolume", "FailedMountOnFilesystemMismatch"},
		Phrases: []string{
			"^mountvolume.setup failed", "^mountvolume.mountdevice failed", "^mountvolume.waitforattach failed",
			"unable to attach or mount volumes", "unable to mount volumes", "timeout expired waiting for volumes",
		},
		Rules: []Rule{
			when(VolumeDriverNotReady, driverPhrases()...),
			when(ConfigMissingObject, missingObjectPhrases()...),
			when(VolumeClaimMissing, claimMissingPhrases()...),
			when(ConfigCacheSync, cacheSyncPhrases()...),
			when(VolumeClaimUnbound, "pvc is not bound", "has non-bound phase"),
			when(VolumeMultiAttach, multiAttachPhrases()...),
			when(VolumeAttachRetry, "^attachvolume.attach failed", "^mountvolume.waitforattach failed", "^failed to attach volume", "volume not attached according to node status"),
			when(VolumeInvalidParameters, append(unusableVolumePhrases(), "an incorrect mount option was specified", "does not support mount options")...),
		},
		Otherwise: VolumeMountRetry,
	}
}
