package bench

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

const profilePath, profileSeconds = "/debug/pprof/profile", "3"

var profileDir = flag.String("profiles", "", "write profiles of the API server and the services to this folder")

// profile takes short CPU profiles, one after another, until the function that it returns is called.
func (c *cluster) profile() (stop func()) {
	var stopped atomic.Bool
	var profilers errgroup.Group
	for _, process := range append(deploy.Services(), layout.APIServer) {
		if _, err := c.Dir.PID(process); err != nil || *profileDir == "" {
			continue
		}
		profilers.Go(func() error {
			for part := 0; !stopped.Load(); part++ {
				profile, err := c.profileOf(process)
				if err != nil {
					return err
				}
				if err := c.saveProfile(process, strconv.Itoa(part), profile); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return func() {
		stopped.Store(true)
		c.Must(profilers.Wait())
	}
}

func (c *cluster) saveHeap(service string) {
	if *profileDir != "" {
		_, profile := c.Process(service).Get("/debug/pprof/heap")
		c.Must(c.saveProfile(service, "heap", []byte(profile)))
	}
}

func (c *cluster) saveProfile(process, part string, profile []byte) error {
	name := strings.Join([]string{strings.ReplaceAll(c.T.Name(), "/", "."), process, part, "pprof"}, ".")
	if err := os.MkdirAll(*profileDir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(*profileDir, name), profile, 0o644)
}

func (c *cluster) profileOf(process string) ([]byte, error) {
	if process == layout.APIServer {
		return c.fast.Discovery().RESTClient().Get().AbsPath(profilePath).Param("seconds", profileSeconds).DoRaw(c.Ctx)
	}
	status, profile := c.Process(process).Get(profilePath + "?seconds=" + profileSeconds)
	if status != http.StatusOK {
		return nil, fmt.Errorf("%s gave no profile: %d %s", process, status, profile)
	}
	return []byte(profile), nil
}
