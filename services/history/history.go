// Package history is the service that records jobs from the bus, and answers questions about them.
// It only reads the cluster: nothing waits for it or decides by it.
package history

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/basalt-sh/basalt/internal/service"
	"github.com/basalt-sh/basalt/services/history/api"
	"github.com/basalt-sh/basalt/services/history/store"
)

type options struct {
	database  string
	address   string
	url       string
	retention time.Duration
	backup    string
}

// Definition describes the service.
func Definition() service.Definition {
	o := &options{}
	return service.Definition{
		Name:    "history",
		Summary: "basalt-history records what ran, why it failed and what it used, and serves basalt history and basalt report.",
		Flags:   o.addFlags,
		OneOff:  o.oneOff,
		Setup:   o.setup,
	}
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.database, "database", "history.db", "a file's path for SQLite, or a postgres:// URL; pass a URL with a password as BASALT_DATABASE")
	flags.StringVar(&o.address, "api-addr", ":8443", "address of the read API, which is served over TLS")
	flags.StringVar(&o.url, "api-url", "", "where users reach the read API, as https://host:port (default: the Service basalt-history of --namespace)")
	flags.DurationVar(&o.retention, "retention", 400*24*time.Hour, "how long a job is kept after it has ended; 0 keeps it for ever")
	flags.StringVar(&o.backup, "backup", "", "copy the SQLite database to this new `file`, or to standard output for -, and exit")
}

func (o *options) setup(ctx context.Context, runtime *service.Runtime) error {
	if o.url == "" {
		o.url = "https://basalt-history." + runtime.Namespace + ".svc"
	}
	published, err := url.Parse(o.url)
	if err != nil || published.Scheme != "https" || published.Hostname() == "" || o.url != "https://"+published.Host {
		return fmt.Errorf("--api-url is %q: write it as https://host or https://host:port", o.url)
	}
	if o.retention < 0 {
		return fmt.Errorf("--retention is %s: give a positive duration, or 0 to keep jobs for ever", o.retention)
	}
	database, err := store.Open(ctx, o.database)
	if err != nil {
		return fmt.Errorf("--database: %w", err)
	}
	listener, err := net.Listen("tcp", o.address)
	if err != nil {
		return fmt.Errorf("--api-addr: %w", err)
	}
	live, err := newCluster(ctx, runtime)
	if err != nil {
		return err
	}
	return errors.Join(
		runtime.Manager.Add(newRecorder(database, runtime.Bus, live, o.retention, runtime.Log, runtime.Metrics)),
		api.Setup(runtime, database, listener, published),
	)
}

func (o *options) oneOff() service.OneOff {
	if o.backup == "" {
		return nil
	}
	return func(ctx context.Context, _ client.Client, _ *slog.Logger) error {
		if o.backup == "-" {
			return streamBackup(ctx, o.database, os.Stdout)
		}
		return store.Backup(ctx, o.database, o.backup)
	}
}

// streamBackup makes its copy beside the database, as a pod can write nowhere else.
func streamBackup(ctx context.Context, database string, out io.Writer) error {
	copyPath := database + ".backup-" + rand.Text()
	defer os.Remove(copyPath)
	if err := store.Backup(ctx, database, copyPath); err != nil {
		return err
	}
	file, err := os.Open(copyPath)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(out, file)
	return err
}
