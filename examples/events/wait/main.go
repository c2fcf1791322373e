// Command wait prints a job's story, past and future, and exits 0 if the job completes.
// It is what a CI system needs: NATS_URL=... wait NAMESPACE JOB.
//
// It starts from the last hour, so give each run's job a name of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/basalt-sh/basalt/pkg/events"
)

var errCompleted = errors.New("completed")

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: wait NAMESPACE JOB")
	}
	if err := wait(os.Args[1], os.Args[2]); !errors.Is(err, errCompleted) {
		log.Fatal(err)
	}
}

func wait(namespace, name string) error {
	client, err := events.Connect(os.Getenv("NATS_URL"), events.WithErrorHandler(func(err error) { log.Print(err) }))
	if err != nil {
		return err
	}
	defer client.Close()
	filter := events.Filter{Namespace: namespace, Name: name}
	return client.Subscribe(context.Background(), filter, report, events.Since(time.Now().Add(-time.Hour)))
}

// report ends the subscription by returning an error.
func report(_ context.Context, e events.Event) error {
	fmt.Printf("%s %s.%s\n", e.Time.Format(time.TimeOnly), e.Data.Noun(), e.Verb)
	job, ok := e.Data.(*events.Job)
	if !ok {
		return nil
	}
	switch e.Verb {
	case events.Completed:
		return errCompleted
	case events.Failed, events.Terminated, events.Rejected, events.Deleted:
		return fmt.Errorf("the job was %s: %s: %q", e.Verb, job.Reason, job.Message)
	}
	return nil
}
