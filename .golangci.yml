version: "2"
run:
  timeout: 60m
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gochecknoinits, gocognit, misspell, nilerr, revive, unconvert, usestdlibvars]
  settings:
    gocognit:
      min-complexity: 30
    depguard:
      rules:
        controller-is-private:
          files: ["**/services/history/**", "**/services/admission/**", "**/services/eventwatch/**", "**/services/scheduler/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/controller, desc: share code through internal/}
        admission-is-private:
          files: ["**/services/history/**", "**/services/controller/**", "**/services/eventwatch/**", "**/services/scheduler/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/admission, desc: share code through internal/}
        eventwatch-is-private:
          files: ["**/services/history/**", "**/services/admission/**", "**/services/controller/**", "**/services/scheduler/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/eventwatch, desc: share code through internal/}
        scheduler-is-private:
          files: ["**/services/history/**", "**/services/admission/**", "**/services/controller/**", "**/services/eventwatch/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/scheduler, desc: share code through internal/}
        history-is-private:
          files: ["**/services/admission/**", "**/services/controller/**", "**/services/eventwatch/**", "**/services/scheduler/**", "**/internal/**", "**/pkg/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/history, desc: share code through internal/}
        only-history-links-a-database:
          files: [$all, "!**/services/history/**"]
          deny:
            - {pkg: modernc.org/sqlite, desc: only basalt-history may link a database}
            - {pkg: github.com/jackc/pgx, desc: only basalt-history may link a database}
            - {pkg: github.com/pressly/goose, desc: only basalt-history may link a database}
        nothing-decides-by-history:
          files: ["**/services/**", "**/internal/**", "!**/services/history/**", "!**/internal/client/**", "!**/internal/sandbox/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/pkg/history, desc: history is a reader; see docs/architecture.md}
        decisions-do-no-io:
          files: ["**/services/controller/incident/*.go", "**/services/controller/incident/stall/**", "**/services/controller/job/lifecycle/*.go", "**/services/controller/suspects/**", "**/services/controller/incident/attempts/**", "**/internal/diagnosis/**", "**/internal/failurepolicy/**", "**/internal/operators/**", "**/services/history/record/**"]
          deny:
            - {pkg: context, desc: a decision is a function of values and a time}
            - {pkg: sync, desc: the shell around a decision holds the locks}
            - {pkg: github.com/basalt-sh/basalt/internal/service, desc: only a shell uses the caches and the bus}
            - {pkg: github.com/basalt-sh/basalt/services/controller/incident/tracker, desc: a shell imports the decisions}
            - {pkg: github.com/basalt-sh/basalt/services/controller/incident/foreign, desc: a shell imports the decisions}
        incidents-know-no-lifecycle:
          files: ["**/services/controller/incident/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/controller/job, desc: the Job controller imports incidents}
        scheduler-basics-stand-alone:
          files: ["**/services/scheduler/resources/**", "**/services/scheduler/rules/**", "**/services/scheduler/quota/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/cluster, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/gang, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/fit, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/plan, desc: see docs/planner.md}
        cluster-knows-no-gangs-or-queues:
          files: ["**/services/scheduler/cluster/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/gang, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/quota, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/fit, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/plan, desc: see docs/planner.md}
        gang-only-reads-objects:
          files: ["**/services/scheduler/gang/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/cluster, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/quota, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/rules, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/fit, desc: see docs/planner.md}
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/plan, desc: see docs/planner.md}
        fit-knows-no-planner:
          files: ["**/services/scheduler/fit/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/services/scheduler/plan, desc: pass what a search needs in fit.Request}
        only-tools-use-the-client:
          files: ["**/services/**", "**/pkg/**", "**/internal/**", "!**/internal/client/**", "!**/internal/sandbox/**"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/internal/client, desc: services and shared code must not depend on the CLI}
        nothing-uses-the-sandbox:
          files: ["**/services/**", "**/pkg/**", "**/internal/**", "!**/internal/sandbox/**", "!$test"]
          deny:
            - {pkg: github.com/basalt-sh/basalt/internal/sandbox, desc: only basalt-sandbox and tests may link the sandbox}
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
