package chaos

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/basalt-sh/basalt/deploy"
	"github.com/basalt-sh/basalt/test/chaos/checker"
	"github.com/basalt-sh/basalt/test/harness"
)

// askHistory reads all that the history service shows to the user of a kubeconfig.
func (r *round) askHistory(kubeconfig string) (checker.Totals, error) {
	var answers [2][]byte
	for i, command := range []string{"history", "report"} {
		var err error
		answers[i], err = exec.CommandContext(r.Ctx, harness.Binary("basalt"), command, "--kubeconfig", kubeconfig, "-A", "-o", "json").Output()
		if failed := (*exec.ExitError)(nil); errors.As(err, &failed) {
			return checker.Totals{}, fmt.Errorf("basalt %s: %s", command, failed.Stderr)
		} else if err != nil {
			return checker.Totals{}, err
		}
	}
	return checker.ReadTotals(answers[0], answers[1])
}

// compareTotals has the checker judge what history shows an administrator and the guest.
func (r *round) compareTotals(history checker.History) (checker.Comparison, []checker.Violation, error) {
	config, err := clientcmd.LoadFromFile(r.Kubeconfig)
	if err != nil {
		return checker.Comparison{}, nil, err
	}
	for _, user := range config.AuthInfos {
		user.Impersonate = guest
	}
	writeErr := clientcmd.WriteToFile(*config, r.Dir.Kubeconfig(guest))
	all, allErr := r.askHistory(r.Kubeconfig)
	view, viewErr := r.askHistory(r.Dir.Kubeconfig(guest))
	if err := errors.Join(writeErr, allErr, viewErr); err != nil {
		return checker.Comparison{}, nil, err
	}
	compared, violations := checker.CheckTotals(history, all)
	return compared, append(violations, checker.CheckView(view, all, guest)...), nil
}

// judgeTotals compares them until history has caught up.
func (r *round) judgeTotals(history checker.History) (compared checker.Comparison, violations []checker.Violation) {
	// A job whose last events went with a wiped store is marked at the next catch-up, which a start brings on.
	if err := r.end(deploy.History, syscall.SIGKILL); err != nil {
		r.T.Error(err)
	}
	var err error
	for began := time.Now(); ; {
		asked := time.Now()
		if err = r.retry(r.servicesAnswer); err == nil {
			compared, violations, err = r.compareTotals(history)
		}
		if err == nil && len(violations) == 0 || time.Since(began) > r.patience/3 || r.uninterrupted.Err() != nil {
			break
		}
		// The answers are large after a long round, and history needs the CPU more.
		time.Sleep(pollInterval + time.Since(asked))
	}
	if err != nil {
		r.T.Errorf("history does not answer: %v", err)
	}
	return compared, violations
}
