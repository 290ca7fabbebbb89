# Tells Argo CD the health of repositories and schedules:
#   kubectl patch configmap argocd-cm -n argocd --patch-file deploy/examples/argocd-health.yaml
data:
  resource.customizations.health.kopf.dev_BorgBackupRepository: &health |
    local status, conditions = obj.status or {}, {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled or {}
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not seen the change yet."}
    end
    local health = "Progressing"
    if ready.reason == "Paused" or ready.reason == "Suspended" then
      health = "Suspended"
    elseif stalled.status == "True" then
      health = "Degraded"
    elseif ready.status == "True" then
      health = "Healthy"
    end
    return {status = health, message = ready.message}
  resource.customizations.health.kopf.dev_BorgBackupSchedule: *health
