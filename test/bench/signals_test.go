package bench

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	benchEvents  = 10_000
	troubledPods = 1000
)

func (c *cluster) postEvent(pod *corev1.Pod, i int) error {
	_, err := c.fast.CoreV1().Events(c.Namespace).Create(c.Ctx, &corev1.Event{
		ObjectMeta:     c.Meta(fmt.Sprint("event-", i)),
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning, Reason: "FailedMount", Count: 1, LastTimestamp: metav1.Now(),
		Message: fmt.Sprintf(`MountVolume.SetUp failed for volume "v%d" : secret "s%d" not found`, i, i),
	}, metav1.CreateOptions{})
	return err
}

// postEvents makes pods, and then Warning Events about them as fast as the API server takes them. It returns when it began.
func (c *cluster) postEvents(sending func(pod string)) time.Time {
	pods := make([]*corev1.Pod, troubledPods)
	c.each(len(pods), func(i int) (err error) {
		pods[i], err = c.fast.CoreV1().Pods(c.Namespace).Create(c.Ctx, c.pod(podName(i), "nobody"), metav1.CreateOptions{})
		return err
	})
	start := time.Now()
	c.each(benchEvents, func(i int) error {
		pod := pods[i%len(pods)]
		sending(pod.Name)
		return c.postEvent(pod, i)
	})
	return start
}

// eventRate is how fast the API server takes Events.
func (l limit) eventRate(b *testing.B) float64 {
	c := l.cluster(b, 0, "events", "eventwatch")
	defer c.accountCPU()()
	start := c.postEvents(func(string) {})
	return perSecond(benchEvents, start, time.Now())
}

func signalRate(allLags *[]time.Duration) func(*testing.B) float64 {
	return func(b *testing.B) float64 {
		c := newCluster(b, 0, []string{"eventwatch"})
		var (
			mutex sync.Mutex
			sent  = map[string][]time.Time{}
			lags  []time.Duration
			heard arrivals
		)
		_, err := c.NATS().Subscribe("basalt.v1.signal.recoverable.>", func(message *nats.Msg) {
			mutex.Lock()
			defer mutex.Unlock()
			if pod := message.Subject[strings.LastIndexByte(message.Subject, '.')+1:]; len(sent[pod]) > 0 {
				lags, sent[pod] = append(lags, time.Since(sent[pod][0])), sent[pod][1:]
				heard.add()
			}
		})
		c.Must(err)
		defer c.accountCPU()()
		start := c.postEvents(func(pod string) {
			mutex.Lock()
			defer mutex.Unlock()
			sent[pod] = append(sent[pod], time.Now())
		})
		_, last := c.await(&heard, benchEvents)
		*allLags = append(*allLags, lags...)
		return perSecond(benchEvents, start, last)
	}
}

func (r *report) signals(b *testing.B) {
	var lags []time.Duration
	rates := medians(b, contender{"bare", bare.eventRate}, contender{"fair", fair.eventRate}, contender{"basalt", signalRate(&lags)})
	r.add(row{
		work: "10,000 Events to signals on the bus", unit: "Events/s", basalt: rates["basalt"], limit: rates["bare"], fairLimit: rates["fair"],
		goal: atLeast(0.9, rates["fair"], "the fair limit"),
	})
	if len(lags) > 0 {
		r.note("Lag from posting an Event to hearing its signal, at that rate: median %.0f ms, 99th percentile %.0f ms.", percentile(lags, 0.5), percentile(lags, 0.99))
	}
}
