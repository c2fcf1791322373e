# Basalt's webhooks: the one source for the chart and the sandbox. Each entry is
# a webhook as Kubernetes defines it, with `path` in place of `clientConfig`.
# NAMESPACE stands for the namespace in which Basalt runs.
#
# Only Basalt's own kinds are hooked, and none of their subresources. The match
# conditions keep writes that change nothing we check (a PodGroup's status, a
# finalizer, a label) away from the service, so they go on while it is down.
mutating:
  - &hook
    name: default.jobs.basalt.sh
    path: /default/jobs
    admissionReviewVersions: [v1]
    failurePolicy: Fail
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [jobs], operations: [CREATE, UPDATE]}
    matchConditions:
      # A Job whose queue's policy calls for a deadline gets it back if it is removed.
      - name: spec-submitter-or-deadline-changed
        expression: >-
          request.operation != 'UPDATE' || object.?spec != oldObject.?spec ||
          oldObject.?status.?runTime.hasValue() && oldObject.metadata.?annotations[?'basalt.sh/active-deadline'].hasValue() &&
          !object.metadata.?annotations[?'basalt.sh/active-deadline'].hasValue() ||
          object.metadata.?annotations[?'basalt.sh/submitter'] != oldObject.metadata.?annotations[?'basalt.sh/submitter']

  # Flows and cron jobs pass their submitter down to their Jobs. Every version of the service answers on this path.
  - <<: *hook
    name: default.submitters.basalt.sh
    rules:
      - {apiGroups: [flow.volcano.sh], apiVersions: [v1alpha1], resources: [jobflows], operations: [CREATE, UPDATE]}
      - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [cronjobs], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: submitter-changed
        expression: >-
          request.operation != 'UPDATE' ||
          object.metadata.?annotations[?'basalt.sh/submitter'] != oldObject.metadata.?annotations[?'basalt.sh/submitter']

  # A Job's status names the user whose Command stopped it.
  - <<: *hook
    name: default.commands.basalt.sh
    rules:
      - {apiGroups: [bus.volcano.sh], apiVersions: [v1alpha1], resources: [commands], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: order-or-submitter-changed
        expression: >-
          request.operation != 'UPDATE' || object.?action != oldObject.?action || object.?target != oldObject.?target ||
          object.?reason != oldObject.?reason || object.?message != oldObject.?message ||
          object.metadata.?annotations[?'basalt.sh/submitter'] != oldObject.metadata.?annotations[?'basalt.sh/submitter']

  - <<: *hook
    name: default.podgroups.basalt.sh
    path: /default/podgroups
    rules:
      - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [podgroups], operations: [CREATE, UPDATE]}
    matchConditions:
      # A Job's group follows from a Job that was admitted, and a restart must not need this service.
      # Anyone can write an owner reference, so the author must also have the controller's rights.
      - &spec-changed-not-by-the-job-controller
        name: spec-changed-not-by-the-job-controller
        expression: >-
          (request.operation != 'UPDATE' || object.?spec != oldObject.?spec) &&
          !(object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'Job' && o.apiVersion == 'batch.volcano.sh/v1alpha1') &&
          authorizer.group('batch.volcano.sh').resource('jobs').subresource('finalizers').check('update').allowed())

  - <<: *hook
    name: default.queues.basalt.sh
    path: /default/queues
    rules:
      - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [queues], operations: [CREATE, UPDATE]}
    matchConditions:
      - &spec-changed
        name: spec-changed
        expression: request.operation != 'UPDATE' || object.?spec != oldObject.?spec
      # The scheduler makes these two at its start, whether or not this service is up.
      - &not-a-built-in-queue
        name: not-a-built-in-queue
        expression: >-
          request.operation != 'CREATE' || !(request.?name.orValue('') in ['root', 'default']) ||
          request.userInfo.username != 'system:serviceaccount:NAMESPACE:basalt-scheduler'

validating:
  - <<: *hook
    name: validate.jobs.basalt.sh
    path: /validate/jobs
    sideEffects: NoneOnDryRun # a refusal is announced on the bus
    matchConditions:
      - name: spec-or-settings-changed
        expression: >-
          request.operation != 'UPDATE' || object.?spec != oldObject.?spec ||
          object.metadata.?annotations.orValue({}).exists(key, key.startsWith('basalt.sh/') &&
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
          ['basalt.sh/sweep', 'basalt.sh/trials'].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])

  - <<: *hook
    name: validate.cronjobs.basalt.sh
    path: /validate/cronjobs
    rules:
      - {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [cronjobs], operations: [CREATE, UPDATE]}
    matchConditions: [*spec-changed]

  - <<: *hook
    name: validate.jobflows.basalt.sh
    path: /validate/jobflows
    rules:
      - {apiGroups: [flow.volcano.sh], apiVersions: [v1alpha1], resources: [jobflows], operations: [CREATE, UPDATE]}
    matchConditions:
      - &spec-or-job-settings-changed
        name: spec-or-job-settings-changed
        expression: >-
          request.operation != 'UPDATE' || object.?spec != oldObject.?spec ||
          ['basalt.sh/parameters', 'basalt.sh/sweep', 'basalt.sh/trials'].exists(key, object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])

  - <<: *hook
    name: validate.jobtemplates.basalt.sh
    path: /validate/jobtemplates
    rules:
      - {apiGroups: [flow.volcano.sh], apiVersions: [v1alpha1], resources: [jobtemplates], operations: [CREATE, UPDATE]}
    matchConditions: [*spec-or-job-settings-changed]

  - <<: *hook
    name: validate.podgroups.basalt.sh
    path: /validate/podgroups
    rules:
      - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [podgroups], operations: [CREATE, UPDATE]}
    matchConditions: [*spec-changed-not-by-the-job-controller]

  - <<: *hook
    name: validate.queues.basalt.sh
    path: /validate/queues
    rules:
      - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [queues], operations: [CREATE, UPDATE, DELETE]}
    matchConditions:
      - name: spec-or-hierarchy-changed
        expression: >-
          request.operation != 'UPDATE' || object.?spec != oldObject.?spec ||
          ['volcano.sh/hierarchy', 'volcano.sh/hierarchy-weights', 'volcano.sh/nodegroup-resource-limits'].exists(key,
          object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
      - *not-a-built-in-queue

  - <<: *hook
    name: validate.queuepolicies.basalt.sh
    path: /validate/queuepolicies
    rules:
      - {apiGroups: [basalt.sh], apiVersions: [v1alpha1], resources: [queuepolicies], operations: [CREATE, UPDATE]}

  - <<: *hook
    name: validate.hypernodes.basalt.sh
    path: /validate/hypernodes
    rules:
      - {apiGroups: [topology.volcano.sh], apiVersions: [v1alpha1], resources: [hypernodes], operations: [CREATE, UPDATE]}

  - <<: *hook
    name: validate.commands.basalt.sh
    path: /validate/commands
    rules:
      - {apiGroups: [bus.volcano.sh], apiVersions: [v1alpha1], resources: [commands], operations: [CREATE, UPDATE]}
    matchConditions:
      - name: order-changed
        expression: request.operation != 'UPDATE' || object.?action != oldObject.?action || object.?target != oldObject.?target

  - <<: *hook
    name: validate.failurepolicies.basalt.sh
    path: /validate/failurepolicies
    rules:
      - {apiGroups: [basalt.sh], apiVersions: [v1alpha1], resources: [failurepolicies], operations: [CREATE, UPDATE]}
    matchConditions: [*spec-changed]
