// Package events publishes and reads Basalt's CloudEvents on NATS JetStream.
//
// Delivery is at least once: an event that is sent again has the same ID.
// The package imports nothing from Kubernetes.
package events
