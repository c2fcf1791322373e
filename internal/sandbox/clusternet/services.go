package clusternet

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// Services serves every Service but the API server's own.
type Services struct {
	network  Network
	services corelisters.ServiceLister
	slices   discoverylisters.EndpointSliceLister
	// listeners belong to the informer's handler, which is called for one change at a time.
	listeners map[route]net.Listener
}

// route is one port of a Service.
type route struct {
	service       cache.ObjectName
	port, address string
}

// ServeServices follows the cluster's Services until the context ends.
func ServeServices(ctx context.Context, client kubernetes.Interface, network Network) (*Services, error) {
	factory := informers.NewSharedInformerFactory(client, 0)
	services := factory.Core().V1().Services()
	s := &Services{network: network, services: services.Lister(), slices: factory.Discovery().V1().EndpointSlices().Lister(), listeners: map[route]net.Listener{}}
	_, err := services.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { s.sync() },
		UpdateFunc: func(_, _ any) { s.sync() },
		DeleteFunc: func(any) { s.sync() },
	})
	factory.Start(ctx.Done())
	return s, err
}

func (s *Services) routes() map[route]bool {
	routes := map[route]bool{}
	services, _ := s.services.List(labels.Everything()) // A lister's List cannot fail.
	for _, service := range services {
		if !hasClusterIP(service) || service.Namespace == metav1.NamespaceDefault && service.Name == "kubernetes" {
			continue
		}
		for _, port := range service.Spec.Ports {
			if port.Protocol == corev1.ProtocolTCP {
				routes[route{cache.MetaObjectToName(service), port.Name, hostPort(service.Spec.ClusterIP, port.Port)}] = true
			}
		}
	}
	return routes
}

func (s *Services) sync() {
	wanted := s.routes()
	for r, listener := range s.listeners {
		if !wanted[r] {
			_ = listener.Close()
			delete(s.listeners, r)
		}
	}
	for r := range wanted {
		if s.listeners[r] != nil {
			continue
		}
		listener, err := s.network.Listen(r.address)
		if err != nil {
			slog.Error("cannot serve a Service", "service", r.service, "error", err)
			continue
		}
		s.listeners[r] = listener
		go Forward(listener, func() (net.Conn, error) { return s.dial(r) })
	}
}

func (s *Services) dial(r route) (net.Conn, error) {
	var backends []string
	for slice, endpoint := range s.readyEndpoints(r.service) {
		for _, port := range slice.Ports {
			if ptr.Deref(port.Name, "") == r.port && port.Port != nil {
				backends = append(backends, hostPort(endpoint.Addresses[0], *port.Port))
			}
		}
	}
	if len(backends) == 0 {
		return nil, fmt.Errorf("service %s has no ready endpoint", r.service)
	}
	return s.network.Dial(backends[rand.IntN(len(backends))])
}

func (s *Services) readyEndpoints(service cache.ObjectName) iter.Seq2[*discoveryv1.EndpointSlice, discoveryv1.Endpoint] {
	return func(yield func(*discoveryv1.EndpointSlice, discoveryv1.Endpoint) bool) {
		slices, _ := s.slices.EndpointSlices(service.Namespace).List(labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name}))
		for _, slice := range slices {
			for _, endpoint := range slice.Endpoints {
				if slice.AddressType == discoveryv1.AddressTypeIPv4 && ptr.Deref(endpoint.Conditions.Ready, true) && !yield(slice, endpoint) {
					return
				}
			}
		}
	}
}

func hasClusterIP(service *corev1.Service) bool {
	return service.Spec.ClusterIP != "" && service.Spec.ClusterIP != corev1.ClusterIPNone
}

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
