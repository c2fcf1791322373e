package plan_test

import (
	"flag"
	"log"
	"os"
	"testing"
)

// TestMain makes the property tests repeatable. To search further, pass -rapid.seed=0 and more -rapid.checks.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}
