package events_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/basalt-sh/basalt/pkg/events"
)

// Hear why jobs in one namespace fail, starting with those of the last hour.
func ExampleClient_Subscribe() {
	client, err := events.Connect(os.Getenv("NATS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	filter := events.Filter{Noun: events.NounJob, Verb: events.Failed, Namespace: "research"}
	err = client.Subscribe(context.Background(), filter, func(_ context.Context, e events.Event) error {
		job := e.Data.(*events.Job)
		fmt.Println(job.Object.Name, job.Reason, job.Message)
		return nil
	}, events.Since(time.Now().Add(-time.Hour)))
	log.Print(err)
}

// Miss no completed job, even while this program is not running.
func ExampleDurable() {
	client, err := events.Connect(os.Getenv("NATS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	filter := events.Filter{Noun: events.NounJob, Verb: events.Completed}
	err = client.Subscribe(context.Background(), filter, func(_ context.Context, e events.Event) error {
		// The ID is the same if the event comes again, so it makes a good key.
		if _, err := fmt.Println(e.ID, e.Data.About().Name); err != nil {
			return events.RetryAfter(time.Minute, err)
		}
		return nil
	}, events.Durable("billing"))
	log.Print(err)
}

func ExampleDecode() {
	e, err := events.Decode([]byte(`{
		"specversion": "1.0", "id": "4f1c", "source": "/basalt/controller", "type": "sh.basalt.job.failed.v1",
		"sequence": "0000000004", "datacontenttype": "application/json",
		"data": {"object": {"kind": "Job", "namespace": "research", "name": "train.v2"}, "reason": "image.not-found"}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(e.Subject(), e.Sequence, e.Data.(*events.Job).Reason)
	// Output: basalt.v1.job.failed.research.train_v2 4 image.not-found
}

func ExampleFilter_Subject() {
	fmt.Println(events.Filter{Noun: events.NounIncident, Namespace: "research"}.Subject())
	// Output: basalt.v1.incident.*.research.*
}
