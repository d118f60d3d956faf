# Without these checks, Argo CD calls every Tidegate resource healthy. Merge them into its settings:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.tidegate.dev_AutoscalingPolicy: &check |
    ---@type {status: string, message: string}
    local health = {status = "Progressing", message = "Waiting for Tidegate to see this generation"}
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return health
    end
    for _, condition in ipairs(obj.status.conditions or {}) do
      if condition.type == "Stalled" and condition.status == "True" then
        return {status = "Degraded", message = condition.message}
      elseif condition.type == "Ready" then
        health = {status = condition.status == "True" and "Healthy" or "Progressing", message = condition.message}
      end
    end
    return health
  resource.customizations.health.tidegate.dev_NodeGroupTemplate: *check
  resource.customizations.health.tidegate.dev_HealthProbePolicy: *check
  resource.customizations.health.tidegate.dev_TargetGroupBinding: *check
