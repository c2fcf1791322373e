package bench

import (
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

const mebibyte = 1 << 20

func (c *cluster) resident(service string) float64 {
	return c.Process(service).Metric("process_resident_memory_bytes") / mebibyte
}

// liveHeap collects garbage twice, as pools survive one collection.
func (c *cluster) liveHeap(service string) float64 {
	for range 2 {
		c.Process(service).Get("/debug/pprof/heap?gc=1")
	}
	return c.Process(service).Metric("go_memstats_heap_alloc_bytes") / mebibyte
}

// accountCPU logs which process took how much of the machine, from now until the function that it returns is called.
func (c *cluster) accountCPU() func() map[string]float64 {
	processes := append([]string{layout.APIServer, layout.Etcd, layout.NATS, layout.Simulator}, deploy.Services()...)
	before := map[string]float64{}
	for _, name := range processes {
		before[name] = c.cpuSeconds(name)
	}
	requests, stopProfiles := c.requests(), c.profile()
	return func() map[string]float64 {
		c.T.Helper()
		defer stopProfiles()
		var shares []string
		used := map[string]float64{}
		for _, name := range processes {
			used[name] = c.cpuSeconds(name) - before[name]
			shares = append(shares, fmt.Sprintf("%s %.1f", name, used[name]))
		}
		c.T.Log("CPU seconds:", strings.Join(shares, ", "))
		c.logRequestsSince(requests)
		return used
	}
}

func (c *cluster) logRequestsSince(before map[request]float64) {
	c.T.Helper()
	const worthTelling = 20
	var counts []string
	for kind, count := range c.requests() {
		if count -= before[kind]; count >= worthTelling {
			counts = append(counts, fmt.Sprintf("%s %s %.0f", kind.verb, path.Join(kind.resource, kind.subresource), count))
		}
	}
	slices.Sort(counts)
	c.T.Log("Requests:", strings.Join(counts, ", "))
}

// cpuSeconds is 0 for a process that is not running.
func (c *cluster) cpuSeconds(name string) (seconds float64) {
	pid, err := c.Dir.PID(name)
	if err != nil {
		return 0
	}
	if slices.Contains(deploy.Services(), name) {
		// ps counts whole seconds.
		return c.Process(name).Metric("process_cpu_seconds_total")
	}
	text, err := exec.Command("ps", "-o", "time=", "-p", strconv.Itoa(pid)).Output()
	c.Must(err)
	for part := range strings.SplitSeq(strings.TrimSpace(string(text)), ":") {
		value, err := strconv.ParseFloat(part, 64)
		c.Must(err)
		seconds = 60*seconds + value
	}
	return seconds
}
