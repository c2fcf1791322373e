package compose

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/test/harness"
	"github.com/basalt-sh/basalt/test/rig"
)

// prometheusDockerfile stands in for the official image, and reads the same paths.
const prometheusDockerfile = `FROM scratch
COPY root /
ENTRYPOINT ["/prometheus-server", "--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
`

// buildPrometheus puts this machine's Prometheus under the name that the stack asks for.
func buildPrometheus(docker rig.Docker) {
	program, err := exec.LookPath("prometheus")
	rig.Must(docker.T, err)
	context := docker.T.TempDir()
	root := filepath.Join(context, "root")
	docker.Run("install", "-D", program, filepath.Join(root, "prometheus-server"))
	docker.Run("sh", "-c", `ldd "$0" | grep -o '/[^ ]*' | xargs -r cp --parents --dereference -t "$1"`, program, root)
	rig.Must(docker.T, os.WriteFile(filepath.Join(context, "Dockerfile"), []byte(prometheusDockerfile), 0o600))
	image := docker.Run("grep", "-o", "prom/prometheus:.*", "docker-compose.yaml")
	docker.Run("docker", "build", "--network", "none", "--tag", strings.TrimSpace(image), context)
}

// askPrometheus decodes the data of an answer of its HTTP API.
func askPrometheus[T any](path string) (data T, err error) {
	response, err := http.Get("http://127.0.0.1:9090/api/v1/" + path)
	if err != nil {
		return data, err
	}
	defer response.Body.Close()
	var answer struct {
		Data  T
		Error string
	}
	if err = json.NewDecoder(response.Body).Decode(&answer); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, answer.Error)
	}
	return answer.Data, err
}

func countSeries(query string) (int, error) {
	data, err := askPrometheus[struct{ Result []json.RawMessage }]("query?query=" + url.QueryEscape(query))
	return len(data.Result), err
}

// checkMonitoring expects a healthy stack that has completed a job.
func checkMonitoring(e *harness.Env) {
	awaitSeries := func(query string, want int) {
		e.Eventually(fmt.Sprint(want, " series from ", query), func() bool {
			count, err := countSeries(query)
			return err == nil && count == want
		})
	}
	for _, service := range deploy.AllServices() {
		awaitSeries(fmt.Sprintf(`basalt_bus_connected{job="basalt-%s"} == 1`, service), 1)
	}
	awaitSeries(`basalt_jobs_finished_total{phase="Completed"} > 0`, 1)

	loaded, err := askPrometheus[struct {
		Groups []struct{ Rules []struct{ Query string } }
	}]("rules")
	e.Must(err)
	if len(loaded.Groups) == 0 {
		e.T.Error("Prometheus has loaded no alert")
	}
	for _, group := range loaded.Groups {
		for _, rule := range group.Rules {
			awaitSeries(rule.Query, 0)
		}
	}

	text, err := os.ReadFile(harness.RepoPath("deploy", "monitoring", "dashboard.json"))
	e.Must(err)
	var dashboard struct {
		Panels []struct {
			Type    string
			Targets []struct{ Expr string }
		}
	}
	e.Must(json.Unmarshal(text, &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			query := strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")
			_, err := countSeries(query)
			e.Must(err)
			if panel.Type == "stat" {
				awaitSeries(query, 1)
			}
		}
	}
}
