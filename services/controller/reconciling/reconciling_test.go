package reconciling

import (
	"context"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

func TestAnObjectThatPanicsIsTriedAgainAndStopsNoOther(t *testing.T) {
	seen, options := make(chan string), Options(1)
	options.SkipNameValidation = new(true)
	options.Reconciler = reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		select {
		case seen <- request.Name:
		case <-ctx.Done():
		}
		if request.Name == "bad" {
			panic("a bug")
		}
		return reconcile.Result{}, nil
	})
	c, err := controller.NewUnmanaged("test", options)
	if err != nil {
		t.Fatal(err)
	}
	err = c.Watch(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		for _, name := range []string{"bad", "good"} {
			queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Name: name}})
		}
		return nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- c.Start(t.Context()) }()
	for tries := map[string]int{}; tries["bad"] < 2 || tries["good"] < 1; {
		select {
		case name := <-seen:
			tries[name]++
		case err := <-ended:
			t.Fatalf("the controller stopped after %v: %v", tries, err)
		}
	}
}
