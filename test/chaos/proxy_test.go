package chaos

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// interference answers a request in the API server's place, or passes it on to next.
type interference func(w http.ResponseWriter, request *http.Request, next http.Handler)

// proxy stands on loopback between the services and the sandbox's API server.
// It adds no credentials: each service's own token passes through.
type proxy struct {
	server   *httptest.Server
	upstream http.Handler
	current  atomic.Pointer[interference]
	// spoiled counts the requests and watches that were interfered with.
	spoiled atomic.Int64

	mutex  sync.Mutex
	random *rand.Rand
	// watches ends when the open watches are to be cut.
	watches    context.Context
	cutWatches context.CancelFunc
}

func newProxy(config *rest.Config, seed uint64) (*proxy, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	p := &proxy{random: rand.New(rand.NewPCG(seed, 0)), upstream: &httputil.ReverseProxy{
		Rewrite:   func(request *httputil.ProxyRequest) { request.SetURL(target) },
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		// A server that is down answers nothing.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}}
	p.watches, p.cutWatches = context.WithCancel(context.Background())
	p.server = httptest.NewUnstartedServer(p)
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, quiet
	p.server.StartTLS()
	return p, nil
}

// close ends the watches for good, as the server waits for every request and the services keep opening new ones.
func (p *proxy) close() {
	p.mutex.Lock()
	p.cutWatches()
	p.mutex.Unlock()
	p.server.CloseClientConnections()
	p.server.Close()
}

// redirect copies a kubeconfig, with the proxy as its server.
func (p *proxy) redirect(from, to string) error {
	config, err := clientcmd.LoadFromFile(from)
	if err != nil {
		return err
	}
	for _, cluster := range config.Clusters {
		cluster.Server = p.server.URL
		cluster.CertificateAuthorityData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	}
	return clientcmd.WriteToFile(*config, to)
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if isWatch(request) {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		p.mutex.Lock()
		defer context.AfterFunc(p.watches, cancel)()
		p.mutex.Unlock()
		request = request.WithContext(ctx)
	}
	if current := p.current.Load(); current != nil {
		(*current)(w, request, p.upstream)
	} else {
		p.upstream.ServeHTTP(w, request)
	}
}

func isWatch(request *http.Request) bool {
	watch, _ := strconv.ParseBool(request.URL.Query().Get("watch"))
	return watch
}

// interfere applies an interference until stop is called.
func (p *proxy) interfere(with interference) (stop func() error) {
	p.current.Store(&with)
	return func() error {
		p.current.Store(nil)
		return nil
	}
}

// half picks every other request, at random.
func (p *proxy) half() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.random.IntN(2) == 0
}

func (p *proxy) refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	p.spoiled.Add(1)
	w.Header().Set("Content-Type", "application/json")
	if code == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(code)
	// The client may have gone.
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: int32(code), Reason: reason, Message: "injected by the chaos test",
	})
}

// refusing answers half of all requests with an error, and does not pass them on.
func (p *proxy) refusing(code int, reason metav1.StatusReason) interference {
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if p.half() {
			p.refuse(w, code, reason)
		} else {
			next.ServeHTTP(w, request)
		}
	}
}

// droppingReplies lets every write through, and breaks off half of the replies.
func (p *proxy) droppingReplies(w http.ResponseWriter, request *http.Request, next http.Handler) {
	if request.Method == http.MethodGet || p.half() {
		next.ServeHTTP(w, request)
		return
	}
	next.ServeHTTP(httptest.NewRecorder(), request)
	p.spoiled.Add(1)
	panic(http.ErrAbortHandler)
}

// expireWatches cuts every watch, and answers 410 to those that try to resume, until stop is called.
func (p *proxy) expireWatches() (stop func() error) {
	stop = p.interfere(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if isWatch(request) && !request.URL.Query().Has("sendInitialEvents") {
			p.refuse(w, http.StatusGone, metav1.StatusReasonExpired)
		} else {
			next.ServeHTTP(w, request)
		}
	})
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.cutWatches()
	p.watches, p.cutWatches = context.WithCancel(context.Background())
	return stop
}
