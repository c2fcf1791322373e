package outside

import (
	"context"
	"encoding/hex"
	"net"
	"slices"
	"sync"
	"testing"

	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/basalt-sh/basalt/test/rig"
)

// collector takes spans by OTLP over gRPC, from callers that send its header.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	address string
	spans   sync.Map
}

type span struct{ service, trace, name string }

func startCollector(t *testing.T) *collector {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	c, server := &collector{address: listener.Addr().String()}, grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }() // If it fails, no span arrives.
	t.Cleanup(server.Stop)
	return c
}

func (c *collector) environment() []string {
	return []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + c.address, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
		"OTEL_EXPORTER_OTLP_HEADERS=tenant=batch", "OTEL_BSP_SCHEDULE_DELAY=200",
	}
}

func (c *collector) Export(ctx context.Context, request *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	if !slices.Contains(metadata.ValueFromIncomingContext(ctx, "tenant"), "batch") {
		return nil, status.Error(codes.Unauthenticated, "the header is missing")
	}
	for _, resource := range request.GetResourceSpans() {
		var service string
		for _, attribute := range resource.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.spans.Store(span{service, hex.EncodeToString(s.GetTraceId()), s.GetName()}, true)
			}
		}
	}
	return &otlp.ExportTraceServiceResponse{}, nil
}

func (c *collector) has(s span) bool {
	_, found := c.spans.Load(s)
	return found
}
