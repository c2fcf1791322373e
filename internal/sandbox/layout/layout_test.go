package layout_test

import (
	"os/exec"
	"testing"

	"github.com/basalt-sh/basalt/internal/sandbox/layout"
)

func TestTheEnvFileMeansTheSameToAShellAndToGo(t *testing.T) {
	dir := layout.Dir(t.TempDir())
	for _, path := range []string{"/tmp/plain", "/tmp/two words", `/tmp/it's "$HOME" and $(pwd); \ *`} {
		want := layout.Access{Kubeconfig: path, NATSURL: "nats://basalt:secret@127.0.0.1:4222"}
		if err := dir.WriteAccess(want); err != nil {
			t.Fatal(err)
		}
		if got, err := dir.ReadAccess(); err != nil || got != want {
			t.Errorf("read %+v, %v; want %+v", got, err, want)
		}
		got, err := exec.Command("sh", "-c", `. "$0"; printf %s "$KUBECONFIG"`, dir.Env()).Output()
		if err != nil || string(got) != path {
			t.Errorf("the shell read %q, %v; want %q", got, err, path)
		}
	}
}
