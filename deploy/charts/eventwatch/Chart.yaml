apiVersion: v2
name: eventwatch
description: Turns Events and pod states into classified CloudEvents on NATS
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
home: https://github.com/basalt-sh/basalt
dependencies:
  - {name: common, version: "*"}
