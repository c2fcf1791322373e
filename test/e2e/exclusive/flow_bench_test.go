package exclusive

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	vcflow "volcano.sh/apis/pkg/apis/flow/v1alpha1"

	"github.com/basalt-sh/basalt/test/harness"
)

// BenchmarkFlow runs flows whose steps form layers of 50, each step after two of the layer before.
func BenchmarkFlow(b *testing.B) {
	const width = 50
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			e := harness.New(b)
			e.Timeout = 30 * time.Minute
			e.AddNodes(1, fmt.Sprint("cpu=", width))
			steps := make([]string, size)
			for i := range steps {
				steps[i] = fmt.Sprint("s", i)
				e.QuickTemplates(steps[i])
				if i > width {
					steps[i] += fmt.Sprintf(":s%d,s%d", i-width, i-width-1)
				}
			}
			for run := 0; b.Loop(); run++ {
				flow := e.Flow(fmt.Sprint("f", run), strings.Join(steps, " "))
				e.Await(flow, "to succeed", func() bool { return flow.Status.State.Phase == vcflow.Succeed })
				status, err := json.Marshal(flow.Status)
				e.Must(err)
				b.ReportMetric(float64(len(status))/1024, "status-KiB")
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*size), "ms/step")
		})
	}
}
