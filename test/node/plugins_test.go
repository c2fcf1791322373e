package node

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	vcbatch "volcano.sh/apis/pkg/apis/batch/v1alpha1"

	batch "github.com/basalt-sh/basalt/pkg/apis/batch/v1alpha1"
)

// checkPlugins is run by every pod. It prints each step, so that a failure shows in the log.
const checkPlugins = `set -x
test "$(cat /etc/volcano/master.host)" = train-master-0.train
test "$(cat /etc/volcano/worker.host)" = "$(printf 'train-worker-0.train\ntrain-worker-1.train')"
test "$VC_WORKER_HOSTS" = train-worker-0.train,train-worker-1.train
test "$VC_WORKER_NUM $VC_MASTER_NUM" = "2 1"
test "$MASTER_ADDR:$MASTER_PORT $WORLD_SIZE" = "train-master-0.train:23456 3"
grep -q 'PRIVATE KEY' /root/.ssh/id_rsa
test "$(stat -Lc %a /root/.ssh/id_rsa)" = 600
grep -qF "$(cat /root/.ssh/id_rsa.pub)" /root/.ssh/authorized_keys
grep -q 'HostName train-worker-1.train' /root/.ssh/config
`

// The master serves its public key until both workers have fetched it by its name and left a mark.
const masterScript = checkPlugins + `
test "$RANK $(hostname)" = "0 train-master-0"
mkdir -p /tmp/www/cgi-bin
printf '#!/bin/sh\ntouch /tmp/rank-$QUERY_STRING; echo; cat /root/.ssh/id_rsa.pub\n' >/tmp/www/cgi-bin/join
chmod +x /tmp/www/cgi-bin/join
httpd -p "$MASTER_PORT" -h /tmp/www
until test -e /tmp/rank-1 -a -e /tmp/rank-2; do sleep 1; done
sleep 1
`

const workerScript = checkPlugins + `
test "$RANK $(hostname)" = "$((VC_TASK_INDEX + 1)) train-worker-$VC_TASK_INDEX"
until wget -qO /tmp/key "http://$MASTER_ADDR:$MASTER_PORT/cgi-bin/join?$RANK"; do sleep 1; done
cmp /tmp/key /root/.ssh/id_rsa.pub
`

func TestContainersFindEachOtherThroughThePlugins(t *testing.T) {
	s := newSite(t, true)
	builder := s.Job("train").MaxRetry(0).Edit(func(job *batch.Job) {
		job.Spec.Plugins = map[string][]string{"env": {}, "svc": {}, "ssh": {}, "pytorch": {}}
	})
	s.task(builder, "master", 1, masterScript).RestartPolicy(corev1.RestartPolicyNever)
	job := s.task(builder, "worker", 2, workerScript).RestartPolicy(corev1.RestartPolicyNever).Create()

	s.Eventually("every pod to succeed", func() bool {
		succeeded := 0
		for _, pod := range s.Pods(job.Name) {
			if pod.Status.Phase == corev1.PodFailed {
				t.Fatalf("%s failed:\n%s", pod.Name, s.logOf(pod.Name))
			}
			if pod.Status.Phase == corev1.PodSucceeded {
				succeeded++
			}
		}
		return succeeded == 3
	})
	s.AwaitPhase(job, vcbatch.Completed)
}
