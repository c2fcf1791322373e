# Generated from pkg/events by `make generate`.
asyncapi: 3.0.0
info:
  title: Basalt events
  version: v1
  description: CloudEvents 1.0 in structured JSON, on NATS JetStream. An event may arrive more than once, always with the same id.
  license: {name: Apache-2.0}
defaultContentType: application/cloudevents+json
