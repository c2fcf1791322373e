package compose

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/test/rig"
)

const (
	// golangDockerfile stands in for the official image. runcScript brings it this machine's Go and caches.
	golangDockerfile = `FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "sh", "-c", "/bin/busybox --install -s /bin && mkdir /tmp"]
ENV GOLANG_STAND_IN=true HOME=/root PATH=%q GOMODCACHE=%q GOCACHE=%q GOFLAGS=%q GOPROXY=off
`
	// runcScript adds mounts to the containers of that image, for which docker build has no flag.
	runcScript = `#!/bin/sh
for argument; do
  if [ "$previous" = --bundle ]; then sed -i '/GOLANG_STAND_IN/ s|"mounts":\[|&%s|' "$argument/config.json"; fi
  previous=$argument
done
exec %q "$@"
`
)

// startDockerWithGo starts a daemon whose golang image compiles only what this machine has not.
func startDockerWithGo(t *testing.T) rig.Docker {
	shell := rig.Shell{T: t}
	goEnv := func(name string) string { return strings.TrimSpace(shell.Run("go", "env", name)) }
	root, modules, cache := goEnv("GOROOT"), goEnv("GOMODCACHE"), goEnv("GOCACHE")
	var mounts string
	for folder, mode := range map[string]string{root: "ro", modules: "ro", cache: "rw"} {
		mounts += fmt.Sprintf(`{"type":"bind","source":%q,"destination":%[1]q,"options":["rbind",%q]},`, folder, mode)
	}
	runc, err := exec.LookPath("runc")
	rig.Must(t, err)
	programs := t.TempDir()
	rig.Must(t, os.WriteFile(filepath.Join(programs, "runc"), fmt.Appendf(nil, runcScript, mounts, runc), 0o700))
	t.Setenv("PATH", programs+":"+os.Getenv("PATH"))

	docker, context := rig.StartDocker(t), t.TempDir()
	busybox, err := exec.LookPath("busybox")
	rig.Must(t, err)
	docker.Run("cp", busybox, context)
	rig.Must(t, os.WriteFile(filepath.Join(context, "Dockerfile"), fmt.Appendf(nil, golangDockerfile, root+"/bin:/bin", modules, cache, goEnv("GOFLAGS")), 0o600))
	image := docker.Run("grep", "-o", "golang:[^ ]*", "deploy/Dockerfile")
	docker.Run("docker", "build", "--network", "none", "--tag", strings.TrimSpace(image), context)
	return docker
}

func TestImagesFromSource(t *testing.T) {
	if os.Getenv("BASALT_TEST_IMAGES") == "" {
		t.Skip("this links every program again: run make test-images")
	}
	docker, dir := startDockerWithGo(t), t.TempDir()
	docker.BuildNATS()
	docker.Run("bash", "-o", "pipefail", "-c", `tar --exclude=./bin --exclude=./.git --exclude=./.sandbox -c . | tar -x -C "$0"`, dir)
	s := stackIn(docker, dir)
	// Debian's client speaks BuildKit by itself. A newer one, and Compose, would need the buildx plugin.
	const build = "env DOCKER_BUILDKIT=1 /usr/bin/docker build --network none"
	s.Run("make", "images", "REGISTRY=test", "VERSION=source", "DOCKER_BUILD="+build)
	s.Run("sh", "-c", build+" -f deploy/Dockerfile --build-arg PROGRAM=sandbox --tag basalt-sandbox:dev .")
	for _, service := range deploy.AllServices() {
		s.Run("docker", "tag", "test/basalt-"+service+":source", "basalt-"+service+":dev")
	}
	// The stack has no use for this one.
	if _, err := s.Try("docker", "run", "--rm", "--network", "none", "test/basalt-setup:source"); err == nil || !strings.Contains(err.Error(), "usage: basalt-setup") {
		t.Errorf("basalt-setup without arguments: %v", err)
	}

	t.Cleanup(func() { s.compose("down", "--volumes") })
	e := s.up().NewEnv(t)
	e.Unpinned = true
	e.AwaitPhase(e.Job("first").Task("main", 2).Create(), vcbatch.Completed)
	e.AwaitRecord("first", string(vcbatch.Completed))
	checkContainers(s)
}
