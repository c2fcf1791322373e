// Command basalt-setup gives each named user of the bus a Secret with a random password, unless it has one.
// The Helm chart runs it before an install or an upgrade, so that no password is ever rendered.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

const usage = `usage: basalt-setup USER...

Creates the Secret basalt-nats-USER, with a random password, in the current namespace unless it exists.
The Helm chart runs this for you.`

func main() {
	users := os.Args[1:]
	if len(users) == 0 || slices.ContainsFunc(users, func(user string) bool { return strings.HasPrefix(user, "-") }) {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	if err := run(users); err != nil {
		fmt.Fprintln(os.Stderr, "basalt-setup:", err)
		os.Exit(1)
	}
}

func run(users []string) error {
	cluster := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	config, err := cluster.ClientConfig()
	if err != nil {
		return err
	}
	namespace, _, err := cluster.Namespace()
	if err != nil {
		return err
	}
	client, err := core.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, user := range users {
		secret := secretFor(user)
		switch _, err := client.Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{}); {
		case apierrors.IsAlreadyExists(err):
			fmt.Println("kept", secret.Name)
		case err != nil:
			return fmt.Errorf("create Secret %s/%s: %w", namespace, secret.Name, err)
		default:
			fmt.Println("created", secret.Name)
		}
	}
	return nil
}

func secretFor(user string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "basalt-nats-" + user, Labels: map[string]string{"app.kubernetes.io/part-of": "basalt"}},
		Type:       corev1.SecretTypeBasicAuth,
		// NATS parses the variable that holds the password, and would take a leading digit for a number.
		StringData: map[string]string{corev1.BasicAuthUsernameKey: user, corev1.BasicAuthPasswordKey: "p" + rand.Text()},
	}
}
