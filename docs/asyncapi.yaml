# Generated from pkg/events by `make generate`.
asyncapi: 3.0.0
info:
  title: Basalt events
  version: v1
  description: CloudEvents 1.0 in structured JSON, on NATS JetStream. An event may arrive more than once, always with the same id.
  license: {name: Apache-2.0}
defaultContentType: application/cloudevents+json
channels:
  flow.failed:
    address: basalt.v1.flow.failed.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/flow.failed'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  flow.resumed:
    address: basalt.v1.flow.resumed.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/flow.resumed'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  flow.started:
    address: basalt.v1.flow.started.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/flow.started'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  flow.succeeded:
    address: basalt.v1.flow.succeeded.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/flow.succeeded'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  gang.admitted:
    address: basalt.v1.gang.admitted.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/gang.admitted'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  gang.preempted:
    address: basalt.v1.gang.preempted.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/gang.preempted'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  gang.scheduled:
    address: basalt.v1.gang.scheduled.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/gang.scheduled'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  gang.waiting:
    address: basalt.v1.gang.waiting.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/gang.waiting'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  incident.expired:
    address: basalt.v1.incident.expired.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/incident.expired'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  incident.opened:
    address: basalt.v1.incident.opened.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/incident.opened'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  incident.resolved:
    address: basalt.v1.incident.resolved.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/incident.resolved'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.completed:
    address: basalt.v1.job.completed.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.completed'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.created:
    address: basalt.v1.job.created.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.created'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.deleted:
    address: basalt.v1.job.deleted.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.deleted'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.diagnosed:
    address: basalt.v1.job.diagnosed.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.diagnosed'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.ended:
    address: basalt.v1.job.ended.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.ended'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.failed:
    address: basalt.v1.job.failed.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.failed'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.rejected:
    address: basalt.v1.job.rejected.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.rejected'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.restarted:
    address: basalt.v1.job.restarted.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.restarted'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.resumed:
    address: basalt.v1.job.resumed.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.resumed'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.started:
    address: basalt.v1.job.started.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.started'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.suspended:
    address: basalt.v1.job.suspended.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.suspended'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  job.terminated:
    address: basalt.v1.job.terminated.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/job.terminated'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  node.avoided:
    address: basalt.v1.node.avoided.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/node.avoided'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  node.restored:
    address: basalt.v1.node.restored.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/node.restored'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  signal.benign:
    address: basalt.v1.signal.benign.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/signal.benign'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  signal.disruption:
    address: basalt.v1.signal.disruption.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/signal.disruption'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  signal.recoverable:
    address: basalt.v1.signal.recoverable.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/signal.recoverable'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  signal.unknown:
    address: basalt.v1.signal.unknown.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/signal.unknown'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
  signal.unrecoverable:
    address: basalt.v1.signal.unrecoverable.{namespace}.{name}
    messages:
      event:
        $ref: '#/components/messages/signal.unrecoverable'
    parameters:
      name:
        $ref: '#/components/parameters/name'
      namespace:
        $ref: '#/components/parameters/namespace'
components:
  messages:
    flow.failed:
      name: sh.basalt.flow.failed.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Flow'
            type:
              const: sh.basalt.flow.failed.v1
          required:
          - data
          type: object
      summary: A step of the flow failed, or the flow was terminated.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    flow.resumed:
      name: sh.basalt.flow.resumed.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Flow'
            type:
              const: sh.basalt.flow.resumed.v1
          required:
          - data
          type: object
      summary: The failed and skipped steps of a failed flow run again.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    flow.started:
      name: sh.basalt.flow.started.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Flow'
            type:
              const: sh.basalt.flow.started.v1
          required:
          - data
          type: object
      summary: A JobFlow has begun.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    flow.succeeded:
      name: sh.basalt.flow.succeeded.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Flow'
            type:
              const: sh.basalt.flow.succeeded.v1
          required:
          - data
          type: object
      summary: Every step of the flow succeeded.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    gang.admitted:
      name: sh.basalt.gang.admitted.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Gang'
            type:
              const: sh.basalt.gang.admitted.v1
          required:
          - data
          type: object
      summary: The gang's queue has admitted it, so its pods can be made.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    gang.preempted:
      name: sh.basalt.gang.preempted.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Gang'
            type:
              const: sh.basalt.gang.preempted.v1
          required:
          - data
          type: object
      summary: Pods of the gang were evicted to make room.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    gang.scheduled:
      name: sh.basalt.gang.scheduled.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Gang'
            type:
              const: sh.basalt.gang.scheduled.v1
          required:
          - data
          type: object
      summary: The gang's pods have been given nodes.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    gang.waiting:
      name: sh.basalt.gang.waiting.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Gang'
            type:
              const: sh.basalt.gang.waiting.v1
          required:
          - data
          type: object
      summary: The gang cannot be placed now; the reason says why.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    incident.expired:
      name: sh.basalt.incident.expired.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Incident'
            type:
              const: sh.basalt.incident.expired.v1
          required:
          - data
          type: object
      summary: The incident's deadline has passed.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    incident.opened:
      name: sh.basalt.incident.opened.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Incident'
            type:
              const: sh.basalt.incident.opened.v1
          required:
          - data
          type: object
      summary: A cause has begun to affect a workload.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    incident.resolved:
      name: sh.basalt.incident.resolved.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Incident'
            type:
              const: sh.basalt.incident.resolved.v1
          required:
          - data
          type: object
      summary: The cause has cleared.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.completed:
      name: sh.basalt.job.completed.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.completed.v1
          required:
          - data
          type: object
      summary: The job succeeded.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.created:
      name: sh.basalt.job.created.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.created.v1
          required:
          - data
          type: object
      summary: The controller has taken a new job.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.deleted:
      name: sh.basalt.job.deleted.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.deleted.v1
          required:
          - data
          type: object
      summary: The job was deleted.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    job.diagnosed:
      name: sh.basalt.job.diagnosed.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.diagnosed.v1
          required:
          - data
          type: object
      summary: Pods of another operator's workload failed or stalled, and the culprit
        was looked for.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.ended:
      name: sh.basalt.job.ended.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.ended.v1
          required:
          - data
          type: object
      summary: Another operator's workload is over. Its phase says how it went.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    job.failed:
      name: sh.basalt.job.failed.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.failed.v1
          required:
          - data
          type: object
      summary: The job failed for good.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.rejected:
      name: sh.basalt.job.rejected.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.rejected.v1
          required:
          - data
          type: object
      summary: Admission refused a job.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    job.restarted:
      name: sh.basalt.job.restarted.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.restarted.v1
          required:
          - data
          type: object
      summary: The job, or a part of it, is being run again.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.resumed:
      name: sh.basalt.job.resumed.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.resumed.v1
          required:
          - data
          type: object
      summary: The job was resumed.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.started:
      name: sh.basalt.job.started.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.started.v1
          required:
          - data
          type: object
      summary: The job is running.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.suspended:
      name: sh.basalt.job.suspended.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.suspended.v1
          required:
          - data
          type: object
      summary: The job was suspended or aborted, and can be resumed.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    job.terminated:
      name: sh.basalt.job.terminated.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Job'
            type:
              const: sh.basalt.job.terminated.v1
          required:
          - data
          type: object
      summary: The job was ended by a command or a policy.
      x-delivery: at-least-once
      x-stream: BASALT_EVENTS
    node.avoided:
      name: sh.basalt.node.avoided.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Node'
            type:
              const: sh.basalt.node.avoided.v1
          required:
          - data
          type: object
      summary: The scheduler keeps new pods off a node on which several jobs have
        had trouble.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    node.restored:
      name: sh.basalt.node.restored.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Node'
            type:
              const: sh.basalt.node.restored.v1
          required:
          - data
          type: object
      summary: The node's cool-down is over.
      x-delivery: best-effort
      x-stream: BASALT_EVENTS
    signal.benign:
      name: sh.basalt.signal.benign.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Signal'
            type:
              const: sh.basalt.signal.benign.v1
          required:
          - data
          type: object
      summary: A pod, claim or node made normal progress.
      x-delivery: best-effort
      x-stream: BASALT_SIGNALS
    signal.disruption:
      name: sh.basalt.signal.disruption.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Signal'
            type:
              const: sh.basalt.signal.disruption.v1
          required:
          - data
          type: object
      summary: The infrastructure is ending a pod.
      x-delivery: best-effort
      x-stream: BASALT_SIGNALS
    signal.recoverable:
      name: sh.basalt.signal.recoverable.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Signal'
            type:
              const: sh.basalt.signal.recoverable.v1
          required:
          - data
          type: object
      summary: Something holds a pod up that can heal with no change to its job.
      x-delivery: best-effort
      x-stream: BASALT_SIGNALS
    signal.unknown:
      name: sh.basalt.signal.unknown.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Signal'
            type:
              const: sh.basalt.signal.unknown.v1
          required:
          - data
          type: object
      summary: Kubernetes reported trouble whose prospects Basalt cannot tell.
      x-delivery: best-effort
      x-stream: BASALT_SIGNALS
    signal.unrecoverable:
      name: sh.basalt.signal.unrecoverable.v1
      payload:
        allOf:
        - $ref: '#/components/schemas/CloudEvent'
        - properties:
            data:
              $ref: '#/components/schemas/Signal'
            type:
              const: sh.basalt.signal.unrecoverable.v1
          required:
          - data
          type: object
      summary: Something holds a pod up, or ended it, that waiting will not mend.
      x-delivery: best-effort
      x-stream: BASALT_SIGNALS
  parameters:
    name:
      description: The object's name, with _ for each dot.
    namespace:
      description: The object's namespace, or _ if it has none.
  schemas:
    Actor:
      description: Actor is who stopped or restarted a job.
      properties:
        kind:
          description: Kind is User, Gang for one that preempted the job, or LifecyclePolicy.
          type: string
        name:
          description: Name is the user's, the gang's NAMESPACE/NAME, or the event
            that the policy took.
          type: string
        queue:
          description: Queue is that of a gang.
          type: string
      required:
      - kind
      - name
      type: object
    Attempt:
      description: Attempt is one run of a job, up to a restart or an end.
      properties:
        action:
          description: 'Action is the restart that followed, if one did. Charge is
            the budget that paid for it: Retry or Disruption.'
          type: string
        by:
          $ref: '#/components/schemas/Actor'
        charge:
          type: string
        diagnosis:
          $ref: '#/components/schemas/Diagnosis'
        endTime:
          format: date-time
          type: string
        message:
          type: string
        nodeCount:
          type: integer
        nodes:
          description: Nodes names as many of the attempt's nodes as fit in 1 KiB,
            and NodeCount says how many there were.
          items:
            type: string
          type: array
        number:
          type: integer
        reason:
          type: string
        startTime:
          description: StartTime is absent if the attempt never reached Running.
          format: date-time
          type: string
      required:
      - number
      - endTime
      type: object
    CloudEvent:
      properties:
        datacontenttype:
          enum:
          - application/json
          type: string
        id:
          description: The same each time that the event is sent.
          minLength: 1
          type: string
        sequence:
          description: Orders the guaranteed events of one job or flow, from 1.
          pattern: ^[0-9]+$
          type: string
        source:
          pattern: ^/basalt/(admission|controller|eventwatch|scheduler)$
          type: string
        specversion:
          enum:
          - "1.0"
          type: string
        subject:
          description: The object's namespace and name, with a slash between.
          type: string
        time:
          format: date-time
          type: string
        traceparent:
          description: W3C trace context, when tracing is on.
          type: string
        type:
          type: string
      required:
      - specversion
      - id
      - source
      - type
      - time
      - datacontenttype
      type: object
    Diagnosis:
      description: Diagnosis is the one ending that explains why an attempt failed.
      properties:
        blame:
          description: Blame is hardware, transient, victim, resources, workload or
            unknown.
          type: string
        cause:
          description: Cause is a stable slug such as gpu.ecc.
          type: string
        container:
          type: string
        evidence:
          description: Evidence is text from the workload's log. It is absent unless
            the controller is allowed to publish it.
          type: string
        node:
          type: string
        pod:
          description: Pod, Container and Node are the culprit's.
          type: string
        victims:
          description: Victims is how many other pods ended because of the culprit.
          type: integer
      required:
      - cause
      - blame
      - victims
      type: object
    Flow:
      description: Flow is the state of a JobFlow just after something happened to
        it.
      properties:
        createdAt:
          format: date-time
          type: string
        labels:
          additionalProperties:
            type: string
          description: Labels are the object's, in the order of their keys for as
            long as they fit in 4 KiB.
          type: object
        message:
          type: string
        object:
          $ref: '#/components/schemas/ObjectRef'
        priority:
          type: integer
        priorityClass:
          description: PriorityClass names the PriorityClass, and Priority is its
            value. A gang has only the name.
          type: string
        reason:
          type: string
        requests:
          $ref: '#/components/schemas/Resources'
          description: Requests are those of all of a job's pods together, or of a
            gang's minimum.
        step:
          description: Step is the step that failed the flow.
          type: string
        submitter:
          description: Submitter is the user who created the job, or its flow or cron
            job. Admission sets it, and nobody can change it.
          type: string
      required:
      - object
      type: object
    Gang:
      description: Gang is a scheduling decision about a PodGroup.
      properties:
        createdAt:
          format: date-time
          type: string
        labels:
          additionalProperties:
            type: string
          description: Labels are the object's, in the order of their keys for as
            long as they fit in 4 KiB.
          type: object
        message:
          type: string
        minMember:
          type: integer
        object:
          $ref: '#/components/schemas/ObjectRef'
          description: Object is the PodGroup.
        owner:
          $ref: '#/components/schemas/ObjectRef'
          description: Owner is the PodGroup's controller.
        pods:
          description: Pods is how many pods were bound, were evicted, or would fit.
          type: integer
        priority:
          type: integer
        priorityClass:
          description: PriorityClass names the PriorityClass, and Priority is its
            value. A gang has only the name.
          type: string
        queue:
          type: string
        reason:
          type: string
        remaining:
          description: Remaining is how many pods keep their nodes. Only gang.preempted
            has it, and not from an older scheduler.
          type: integer
        requests:
          $ref: '#/components/schemas/Resources'
          description: Requests are those of all of a job's pods together, or of a
            gang's minimum.
        submitter:
          description: Submitter is the user who created the job, or its flow or cron
            job. Admission sets it, and nobody can change it.
          type: string
      required:
      - object
      - minMember
      - pods
      type: object
    Incident:
      description: Incident is a cause that affects a workload.
      properties:
        action:
          description: Action is Wait, Retry or Fail.
          type: string
        cause:
          type: string
        class:
          enum:
          - benign
          - recoverable
          - disruption
          - unrecoverable
          - unknown
          type: string
        deadline:
          description: Deadline is when Action is due. It is absent when the action
            is Wait.
          format: date-time
          type: string
        interrupted:
          description: |-
            Interrupted is true if the incident was resolved only because its pods went, as when the job failed or restarted.
            The cause was not seen to clear.
          type: boolean
        labels:
          additionalProperties:
            type: string
          description: Labels are those of a Volcano Job. A step of a flow has the
            flow's labels too.
          type: object
        message:
          type: string
        object:
          $ref: '#/components/schemas/ObjectRef'
          description: Object is the workload.
        pods:
          description: Pods is how many pods are affected.
          type: integer
        queue:
          description: Queue is that of a Volcano Job.
          type: string
        since:
          format: date-time
          type: string
      required:
      - object
      - cause
      - class
      - pods
      - since
      - action
      type: object
    Job:
      description: Job is the state of a job just after something happened to it.
      properties:
        attempt:
          description: Attempt is the number of the current run, from 1.
          type: integer
        attempts:
          description: Attempts are the latest 20 that have ended, oldest first.
          items:
            $ref: '#/components/schemas/Attempt'
          type: array
        by:
          $ref: '#/components/schemas/Actor'
          description: By says who restarted, suspended, terminated or completed the
            job, if someone did. A suspension by annotation has none.
        createdAt:
          format: date-time
          type: string
        cronJob:
          $ref: '#/components/schemas/Parent'
          description: CronJob is set if the job is a run of a CronJob.
        diagnosis:
          $ref: '#/components/schemas/Diagnosis'
          description: Diagnosis is set on job.restarted, job.failed, job.diagnosed
            and job.ended, if a pod's ending is behind the event.
        endedAt:
          description: EndedAt is when it reached a final phase, or was deleted before
            that.
          format: date-time
          type: string
        failed:
          type: integer
        flow:
          $ref: '#/components/schemas/Parent'
          description: Flow is set if the job is a step of a JobFlow.
        labels:
          additionalProperties:
            type: string
          description: Labels are the object's, in the order of their keys for as
            long as they fit in 4 KiB.
          type: object
        message:
          type: string
        object:
          $ref: '#/components/schemas/ObjectRef'
        phase:
          type: string
        priority:
          type: integer
        priorityClass:
          description: PriorityClass names the PriorityClass, and Priority is its
            value. A gang has only the name.
          type: string
        queue:
          type: string
        reason:
          description: Reason is a cause slug when a cause is behind the event.
          type: string
        requests:
          $ref: '#/components/schemas/Resources'
          description: Requests are those of all of a job's pods together, or of a
            gang's minimum.
        retries:
          description: Retries is how much of maxRetry is spent.
          type: integer
        startedAt:
          description: StartedAt is when the job first reached Running.
          format: date-time
          type: string
        submitter:
          description: Submitter is the user who created the job, or its flow or cron
            job. Admission sets it, and nobody can change it.
          type: string
        succeeded:
          description: Succeeded and Failed count the pods of the current run.
          type: integer
        usage:
          $ref: '#/components/schemas/Usage'
      required:
      - object
      - retries
      - succeeded
      - failed
      type: object
    Node:
      description: Node says that the scheduler avoids a node, or uses it again.
      properties:
        cause:
          type: string
        message:
          type: string
        object:
          $ref: '#/components/schemas/ObjectRef'
        until:
          description: Until is the end of the cool-down of an avoided node.
          format: date-time
          type: string
      required:
      - object
      type: object
    ObjectRef:
      description: ObjectRef names a Kubernetes object.
      properties:
        apiVersion:
          type: string
        kind:
          type: string
        name:
          type: string
        namespace:
          type: string
        uid:
          type: string
      required:
      - kind
      - name
      type: object
    Parent:
      description: Parent is the flow or cron job that made a job.
      properties:
        labels:
          additionalProperties:
            type: string
          description: Labels are those that a flow had when it made the job.
          type: object
        name:
          type: string
        uid:
          type: string
      required:
      - name
      - uid
      type: object
    Period:
      description: Period is a part of a job's usage that had one outcome.
      properties:
        cause:
          description: Cause says why the time was lost, and Node is the culprit's.
          type: string
        from:
          format: date-time
          type: string
        node:
          type: string
        outcome:
          type: string
        resourceSeconds:
          $ref: '#/components/schemas/Resources'
        to:
          format: date-time
          type: string
      required:
      - outcome
      - from
      - to
      - resourceSeconds
      type: object
    Resources:
      additionalProperties:
        type: number
      description: Resources maps names such as cpu, memory and nvidia.com/gpu to
        amounts in cores, bytes and devices.
      type: object
    Signal:
      description: Signal is one classified observation about an object.
      properties:
        cause:
          description: Cause is a stable slug such as volume.claim-unbound.
          type: string
        class:
          enum:
          - benign
          - recoverable
          - disruption
          - unrecoverable
          - unknown
          type: string
        container:
          description: Container is set when the signal is about one container of
            a pod.
          type: string
        count:
          description: Count is how many times Kubernetes has seen it.
          type: integer
        message:
          type: string
        node:
          description: Node is where the pod is bound.
          type: string
        object:
          $ref: '#/components/schemas/ObjectRef'
          description: Object is the pod, claim, node or owner that was observed.
        observedAt:
          description: ObservedAt is when Kubernetes last saw it. A repeat by eventwatch
            leaves it unchanged.
          format: date-time
          type: string
        origin:
          type: string
        owner:
          $ref: '#/components/schemas/ObjectRef'
          description: Owner is the controller of Object.
        reason:
          description: Reason and Message are Kubernetes' own words.
          type: string
      required:
      - cause
      - class
      - reason
      - message
      - count
      - origin
      - object
      type: object
    Usage:
      description: Usage is what a job's pods have requested, multiplied by the seconds
        for which they held a node.
      properties:
        freed:
          $ref: '#/components/schemas/Resources'
          description: Freed is what its pods still held when Basalt failed the job
            early.
        holding:
          $ref: '#/components/schemas/Resources'
          description: Holding is what the pods of an unfinished job hold at the time
            of the event.
        incomplete:
          description: Incomplete is true if some of the job's life was not measured,
            as when it began before an upgrade.
          type: boolean
        periods:
          description: Periods divide the total by what came of it.
          items:
            $ref: '#/components/schemas/Period'
          type: array
        resourceSeconds:
          $ref: '#/components/schemas/Resources'
          description: ResourceSeconds is the total over all attempts.
      type: object
operations:
  flow.failed:
    action: send
    channel:
      $ref: '#/channels/flow.failed'
  flow.resumed:
    action: send
    channel:
      $ref: '#/channels/flow.resumed'
  flow.started:
    action: send
    channel:
      $ref: '#/channels/flow.started'
  flow.succeeded:
    action: send
    channel:
      $ref: '#/channels/flow.succeeded'
  gang.admitted:
    action: send
    channel:
      $ref: '#/channels/gang.admitted'
  gang.preempted:
    action: send
    channel:
      $ref: '#/channels/gang.preempted'
  gang.scheduled:
    action: send
    channel:
      $ref: '#/channels/gang.scheduled'
  gang.waiting:
    action: send
    channel:
      $ref: '#/channels/gang.waiting'
  incident.expired:
    action: send
    channel:
      $ref: '#/channels/incident.expired'
  incident.opened:
    action: send
    channel:
      $ref: '#/channels/incident.opened'
  incident.resolved:
    action: send
    channel:
      $ref: '#/channels/incident.resolved'
  job.completed:
    action: send
    channel:
      $ref: '#/channels/job.completed'
  job.created:
    action: send
    channel:
      $ref: '#/channels/job.created'
  job.deleted:
    action: send
    channel:
      $ref: '#/channels/job.deleted'
  job.diagnosed:
    action: send
    channel:
      $ref: '#/channels/job.diagnosed'
  job.ended:
    action: send
    channel:
      $ref: '#/channels/job.ended'
  job.failed:
    action: send
    channel:
      $ref: '#/channels/job.failed'
  job.rejected:
    action: send
    channel:
      $ref: '#/channels/job.rejected'
  job.restarted:
    action: send
    channel:
      $ref: '#/channels/job.restarted'
  job.resumed:
    action: send
    channel:
      $ref: '#/channels/job.resumed'
  job.started:
    action: send
    channel:
      $ref: '#/channels/job.started'
  job.suspended:
    action: send
    channel:
      $ref: '#/channels/job.suspended'
  job.terminated:
    action: send
    channel:
      $ref: '#/channels/job.terminated'
  node.avoided:
    action: send
    channel:
      $ref: '#/channels/node.avoided'
  node.restored:
    action: send
    channel:
      $ref: '#/channels/node.restored'
  signal.benign:
    action: send
    channel:
      $ref: '#/channels/signal.benign'
  signal.disruption:
    action: send
    channel:
      $ref: '#/channels/signal.disruption'
  signal.recoverable:
    action: send
    channel:
      $ref: '#/channels/signal.recoverable'
  signal.unknown:
    action: send
    channel:
      $ref: '#/channels/signal.unknown'
  signal.unrecoverable:
    action: send
    channel:
      $ref: '#/channels/signal.unrecoverable'
