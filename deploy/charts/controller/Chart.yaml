apiVersion: v2
name: controller
description: Runs Jobs, JobFlows and CronJobs, and acts on incidents
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
home: https://github.com/basalt-sh/basalt
dependencies:
  - {name: common, version: "*"}
