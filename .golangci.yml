version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gochecknoinits, gocognit, misspell, nilerr, revive, unconvert, usestdlibvars]
  settings:
    gocognit:
      min-complexity: 30
    depguard:
      rules:
        controller-is-private:
          files: ["**/services/admission/**", "**/services/eventwatch/**", "**/services/scheduler/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/controller, desc: share code through internal/}
        admission-is-private:
          files: ["**/services/controller/**", "**/services/eventwatch/**", "**/services/scheduler/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/admission, desc: share code through internal/}
        eventwatch-is-private:
          files: ["**/services/admission/**", "**/services/controller/**", "**/services/scheduler/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/eventwatch, desc: share code through internal/}
        scheduler-is-private:
          files: ["**/services/admission/**", "**/services/controller/**", "**/services/eventwatch/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/scheduler, desc: share code through internal/}
        events-need-no-kubernetes:
          files: ["**/pkg/events/**"]
          deny:
            - {pkg: k8s.io, desc: subscribers must not have to build Kubernetes}
            - {pkg: sigs.k8s.io, desc: subscribers must not have to build Kubernetes}
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
