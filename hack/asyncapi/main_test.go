package main

import (
	"os"
	"testing"
)

func TestTheDocumentIsCurrent(t *testing.T) {
	t.Chdir("../..")
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	if stored, err := os.ReadFile("docs/asyncapi.yaml"); err != nil || string(stored) != want {
		t.Errorf("docs/asyncapi.yaml is behind pkg/events: run make generate (%v)", err)
	}
}
