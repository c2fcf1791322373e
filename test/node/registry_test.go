package node

import (
	"bytes"
	"net/http"
	"sync"
	"time"

	"github.com/basalt-sh/basalt/internal/sandbox/image"
)

const (
	throttledFor = 5 * time.Second
	slowPull     = 45 * time.Second
)

// registry serves busybox under any name. The name's first part says how: missing, denied, throttled or slow.
type registry struct {
	mutex        sync.Mutex
	repositories map[string]repository
}

type repository struct {
	image.Image
	firstPull time.Time
}

func newRegistry() http.Handler {
	r := &registry{repositories: map[string]repository{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v2/{behaviour}/{name}/{kind}/{reference}", r.serve)
	return mux
}

func (r *registry) repository(name string) (repository, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if _, known := r.repositories[name]; !known {
		built, err := image.Busybox(name)
		if err != nil {
			return repository{}, err
		}
		r.repositories[name] = repository{Image: built, firstPull: time.Now()}
	}
	return r.repositories[name], nil
}

func (r *registry) serve(w http.ResponseWriter, request *http.Request) {
	repository, err := r.repository(request.PathValue("name"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	switch behaviour, age := request.PathValue("behaviour"), time.Since(repository.firstPull); {
	case behaviour == "missing":
		w.WriteHeader(http.StatusNotFound)
		return
	case behaviour == "denied":
		w.WriteHeader(http.StatusUnauthorized)
		return
	case behaviour == "throttled" && age < throttledFor:
		w.WriteHeader(http.StatusTooManyRequests)
		return
	case behaviour == "slow" && request.PathValue("kind") == "blobs":
		select {
		case <-time.After(slowPull - age):
		case <-request.Context().Done():
		}
	}
	content := repository.Blobs[request.PathValue("reference")]
	if request.PathValue("kind") == "manifests" {
		content = repository.Manifest
		w.Header().Set("Content-Type", image.ManifestType)
	}
	w.Header().Set("Docker-Content-Digest", image.Digest(content))
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(content))
}
