apiVersion: v2
name: scheduler
description: Admits and places whole gangs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
home: https://github.com/basalt-sh/basalt
dependencies:
  - {name: common, version: "*"}
