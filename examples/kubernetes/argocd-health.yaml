# Teaches Argo CD the health of Muster's kinds:
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/kubernetes/argocd-health.yaml
data:
  resource.customizations.health.muster.dev_Job: &health |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "waiting for Muster" }
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Stalled" then
        return { status = "Degraded", message = condition.message }
      elseif condition.type == "Reconciling" then
        return { status = "Progressing", message = condition.message }
      end
    end
    return { status = "Healthy" }
  resource.customizations.health.muster.dev_InstanceSet: *health
  resource.customizations.health.muster.dev_Pool: *health
  resource.customizations.health.muster.dev_Claim: *health
