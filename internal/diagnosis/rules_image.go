package diagnosis

func inspectTopic() Topic {
	return Topic{
		Name:      "Looking for the image on the node",
		Reasons:   []string{"InspectFailed", "ImageInspectError"},
		Phrases:   []string{"^failed to inspect image", "^failed to apply default image tag", "^error: imageinspecterror:"},
		Rules:     []Rule{when(ImageInvalidName, invalidNamePhrases()...)},
		Otherwise: RuntimeBusy,
	}
}

func invalidNamePhrases() []string {
	return []string{
		"^error: invalidimagename:", "failed to apply default image tag", "couldn't parse image", "invalid reference format",
		"repository name must", "invalid checksum digest", "invalid repository name",
		"short-name resolution enforced", "short name mode is enforcing",
	}
}

// pullTopic reads containerd, CRI-O and Docker, and the registries behind them.
// A pull may try several mirrors and credentials and report every failure. If any
// of them can pass then so can the pull, so those rules come first.
func pullTopic() Topic {
	return Topic{
		Name:    "Pulling an image",
		Reasons: []string{"ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "SignatureValidationFailed"},
		Phrases: []string{
			"^failed to pull image", "^back-off pulling image", "^error: errimagepull:", "^error: imagepullbackoff:",
			"^error: invalidimagename:", "^error: errimageneverpull:", "^error: registryunavailable:", "^error: signaturevalidationfailed:",
			"with errimagepull:", "with imagepullbackoff:", "is not present with pull policy of never", "failed to pull and unpack image",
		},
		Rules: []Rule{
			when(ImageNeverPull, "^error: errimageneverpull:", "is not present with pull policy of never"),
			when(ImageRateLimited, rateLimitPhrases()...),
			when(ImageRegistryUnavailable, unreachablePhrases()...),
			// The node's own store also says "not found" and "denied".
			when(RuntimeBusy,
				"no space left on device", "disk quota exceeded", "input/output error", "read-only file system", "failed to extract layer",
				"failed to register layer", "failed to prepare extraction snapshot", "failed to commit snapshot", "parent snapshot",
				"from content store", "content digest ... not found", "lease does not exist", `lease "": not found`, "dial unix",
				"cannot connect to the docker daemon", "layer not known", "failed to get image from containerd", "no such file or directory"),
			when(ImageInvalidName, invalidNamePhrases()...),
			when(ImagePlatformMismatch,
				"no match for platform", "no matching manifest", "no image found in manifest list", "no image found in image index",
				"cannot be used on this platform", "does not match the specified platform", "is no longer supported since containerd",
				"unsupported manifest media type", "unsupported docker v2s2 media type", "manifest version 2, schema 1 support"),
			when(SecurityRejected, "source image rejected", "signature validation failed", ": signaturevalidationfailed:"),
			// A registry that hides private repositories says both "denied" and "does not exist".
			when(ImageAccessDenied, "pull access denied"),
			when(ImageNotFound,
				": not found:", "code = notfound", ": manifest unknown", ": name unknown:", ": manifest_unknown:", ": name_unknown:",
				`manifest for "" not found`, "404 not found", "statuscode: 404", "status code 404", "http 404", "no such manifest",
				"repository ... not found", "artifact ... not found", "tag ... not found", "error: image ... not found",
				"does not exist in the registry", "repository name not known", "was deleted or has expired", "requested image not found",
				"no available registry endpoint: ... not found"),
			when(ImageAccessDenied,
				": unauthorized:", ": denied:", ": forbidden:", "401 unauthorized", "403 forbidden", "401 (unauthorized)", "403 (forbidden)",
				"statuscode: 401", "statuscode: 403", "status code 401", "status code 403", "status: 401", "status: 403", "http 401", "http 403",
				"authentication required", "authentication is required", "authorization failed", "no basic auth credentials",
				"access to the resource is denied", "access to the requested resource is not authorized", "is not authorized to perform",
				"invalid username/password", "incorrect username or password", "authorization token has expired", ": insufficient_scope:", ": access denied", ": access forbidden"),
			// These carry no error of their own.
			when(ImageBackoff, `^back-off pulling image "":`, "^error: errimagepull:", "^error: imagepullbackoff:", "with imagepullbackoff:"),
		},
		Otherwise: ImageRegistryUnavailable,
	}
}

func rateLimitPhrases() []string {
	return []string{
		"too many requests", ": toomanyrequests:", "pull qps exceeded", "rate limit", "rate exceeded", "rate limited", "quota exceeded for",
		": quota exceeded", "data limit exceeded", "status code 429", "statuscode: 429", "status: 429", "status 429", "http 429", "over the account limit",
	}
}

func unreachablePhrases() []string {
	return []string{
		"i/o timeout", "handshake timeout", "deadline exceeded", "context canceled", "request canceled", "timed out",
		"timeout awaiting response", "client.timeout exceeded", "request timeout", "connection refused", "connection reset", "broken pipe",
		"no such host", "server misbehaving", "name resolution", "no route to host", "network is unreachable", "dial tcp", "read tcp",
		"proxyconnect tcp", "unexpected eof", ": eof:", "stream error", "http2:", "use of closed network connection", ": tls:", ": x509:",
		"server gave http response", "internal server error", "bad gateway", "service unavailable", "gateway timeout", "gateway time-out",
		"status code 500", "status code 502", "status code 503", "status code 504", "http status: 500", "http status: 502",
		"http status: 503", "http status: 504", "registry is unavailable", ": registryunavailable:", "try again later", "unexpected commit digest",
	}
}
