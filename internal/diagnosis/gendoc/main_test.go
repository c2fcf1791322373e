package main

import (
	"os"
	"testing"
)

func TestThePageIsCurrent(t *testing.T) {
	stored, err := os.ReadFile("../../../docs/causes.md")
	if err != nil {
		t.Fatal(err)
	}
	if string(stored) != page() {
		t.Error("docs/causes.md is behind the catalog: run make generate")
	}
}
