package clusternet

import (
	"log/slog"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// Domain is the cluster's DNS domain.
const Domain = "cluster.local"

// ServeDNS answers for Services, and for the hosts of headless ones, until the connection is closed. No other name exists.
func (s *Services) ServeDNS(connection net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		size, client, err := connection.ReadFrom(packet)
		if err != nil {
			return
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		reply, err := s.answer(query).Pack()
		if err == nil {
			_, err = connection.WriteTo(reply, client)
		}
		if err != nil {
			slog.Info("cannot answer a DNS query", "error", err)
		}
	}
}

func (s *Services) answer(query dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true},
		Questions: query.Questions,
	}
	addresses := s.lookUp(strings.ToLower(question.Name.String()))
	if len(addresses) == 0 {
		reply.RCode = dnsmessage.RCodeNameError
	}
	for _, address := range addresses {
		if ip, err := netip.ParseAddr(address); err == nil && ip.Is4() && question.Type == dnsmessage.TypeA {
			header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 1}
			reply.Answers = append(reply.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: ip.As4()}})
		}
	}
	return reply
}

// lookUp resolves [host.]service.namespace.svc.cluster.local.
func (s *Services) lookUp(name string) (addresses []string) {
	name, ours := strings.CutSuffix(name, ".svc."+Domain+".")
	parts := strings.Split(name, ".")
	if !ours || len(parts) < 2 || len(parts) > 3 {
		return nil
	}
	service, err := s.services.Services(parts[len(parts)-1]).Get(parts[len(parts)-2])
	if err != nil {
		return nil
	}
	if len(parts) == 2 && hasClusterIP(service) {
		return []string{service.Spec.ClusterIP}
	}
	for _, endpoint := range s.readyEndpoints(cache.MetaObjectToName(service)) {
		if len(parts) == 2 || ptr.Deref(endpoint.Hostname, "") == parts[0] {
			addresses = append(addresses, endpoint.Addresses[0])
		}
	}
	return addresses
}
