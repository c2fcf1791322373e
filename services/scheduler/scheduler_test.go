package scheduler

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestABadFlagIsRefusedByName(t *testing.T) {
	validate := func(args ...string) error {
		o, flags := &options{}, pflag.NewFlagSet("scheduler", pflag.ContinueOnError)
		o.addFlags(flags)
		if err := flags.Parse(args); err != nil {
			t.Fatal(err)
		}
		return o.validate()
	}
	if err := validate(); err != nil {
		t.Errorf("the defaults are refused: %v", err)
	}
	for _, arg := range []string{
		"--scheduler-names=", "--placement=tight", "--reserve-after=-1s", "--release-after=-1s", "--min-resources-ttl=-1s",
		"--max-waiting-pods=0", "--sick-node-jobs=1", "--sick-node-cooldown=0", "--sick-node-share=1", "--sick-node-share=NaN",
	} {
		name, _, _ := strings.Cut(arg, "=")
		if err := validate(arg); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gives %v", arg, err)
		}
	}
}
