# Teaches Argo CD the health of Basalt's kinds:
#   kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd/health.yaml
data:
  resource.customizations.health.batch.volcano.sh_Job: |
    local state = (obj.status or {}).state or {}
    local byPhase = {Completed = "Healthy", Failed = "Degraded", Terminated = "Degraded", Aborted = "Suspended"}
    local status = byPhase[state.phase or ""] or "Progressing"
    if status == "Progressing" and ((obj.metadata or {}).annotations or {})["basalt.sh/suspend"] == "true" then
      status = "Suspended"
    end
    return {status = status, message = state.message or state.phase or "Waiting for the controller"}
  resource.customizations.health.batch.volcano.sh_CronJob: |
    if (obj.spec or {}).suspend then
      return {status = "Suspended", message = "No Job is started while spec.suspend is true"}
    end
    return {status = "Healthy"}
  resource.customizations.health.flow.volcano.sh_JobFlow: |
    local status = obj.status or {}
    local phase = (status.state or {}).phase
    local byPhase = {Succeed = "Healthy", Failed = "Degraded"}
    return {status = byPhase[phase or ""] or "Progressing", message = status.message or phase or "Waiting for the controller"}
  resource.customizations.health.scheduling.volcano.sh_PodGroup: |
    local status = obj.status or {}
    local byPhase = {Running = "Healthy", Completed = "Healthy", Unknown = "Degraded"}
    local health = {status = byPhase[status.phase or ""] or "Progressing", message = status.phase or "Waiting for the scheduler"}
    for _, condition in ipairs(status.conditions or {}) do
      if health.status ~= "Healthy" and condition.type == "Unschedulable" and condition.status == "True" then
        health.message = condition.message
      end
    end
    return health
  resource.customizations.health.scheduling.volcano.sh_Queue: |
    local state = (obj.status or {}).state or "Open"
    local byState = {Open = "Healthy", Closing = "Progressing", Closed = "Suspended"}
    return {status = byState[state] or "Unknown", message = state}
