package outbox_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/basalt-sh/basalt/internal/outbox"
	basalt "github.com/basalt-sh/basalt/pkg/apis/basalt/v1alpha1"
	"github.com/basalt-sh/basalt/pkg/events"
)

func filled(count int) (box basalt.Outbox) {
	for range count {
		outbox.Add(&box, time.Now(), events.Restarted, &events.Job{Object: events.ObjectRef{Name: "j"}})
	}
	return box
}

func TestAFullOutboxKeepsTheNewest(t *testing.T) {
	box := filled(outbox.Capacity + 5)
	if len(box.Unsent) != outbox.Capacity || box.Unsent[0].Sequence != 6 {
		t.Errorf("%d events from number %d", len(box.Unsent), box.Unsent[0].Sequence)
	}
}

func TestEventsStayUntilTheBusHasThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(10 * time.Minute)
		var stored []events.Event
		sender := outbox.NewSender(func(_ context.Context, batch ...events.Event) error {
			if time.Now().Before(back) {
				return errors.New("away")
			}
			stored = append(stored, batch...)
			return nil
		}, slog.Default())
		go func() { _ = sender.Start(t.Context()) }()

		box := filled(3)
		sender.Send("uid", box)
		sender.Send("uid", box)
		// The bubble's clock is virtual.
		time.Sleep(9 * time.Minute)
		if left := sender.Trim("uid", box).Unsent; len(left) != 3 {
			t.Fatalf("%d events are left while the bus is away", len(left))
		}
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		again, err := outbox.Event("uid", box.Unsent[2])
		if err != nil || len(stored) != 3 || stored[2].ID != again.ID || len(sender.Trim("uid", box).Unsent) > 0 {
			t.Errorf("stored %+v, error %v", stored, err)
		}
	})
}
