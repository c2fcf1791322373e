package linked

import (
	"context"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/server/v3/embed"
)

// Etcd runs a single etcd member that accepts only clients with a certificate from its CA.
func Etcd(args []string) error {
	config := embed.NewConfig()
	flags := pflag.NewFlagSet("etcd", pflag.ContinueOnError)
	address := flags.String("addr", "", "host:port for clients")
	flags.StringVar(&config.Dir, "data-dir", "", "where the data is kept")
	flags.StringVar(&config.ClientTLSInfo.CertFile, "cert-file", "", "serving certificate")
	flags.StringVar(&config.ClientTLSInfo.KeyFile, "key-file", "", "its key")
	flags.StringVar(&config.ClientTLSInfo.TrustedCAFile, "trusted-ca-file", "", "the clients' CA")
	if err := flags.Parse(args); err != nil {
		return err
	}
	config.ClientTLSInfo.ClientCertAuth = true
	config.ListenClientUrls = []url.URL{{Scheme: "https", Host: *address}}
	config.AdvertiseClientUrls = config.ListenClientUrls
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	config.LogLevel = "error"
	config.QuotaBackendBytes = 8 << 30
	// Writes survive a killed process, which is all that a sandbox promises.
	config.UnsafeNoFsync = true
	// A lone member waits for one election timeout before it serves.
	config.TickMs, config.ElectionMs = 50, 250

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	defer etcd.Close()
	select {
	case <-ctx.Done():
		return nil
	case err := <-etcd.Err():
		return err
	}
}
