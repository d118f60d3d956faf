apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tidegate}
rules:
  # What the model is made of.
  - apiGroups: [""]
    resources: [pods, namespaces, replicationcontrollers, persistentvolumeclaims, persistentvolumes, limitranges, podtemplates, resourcequotas]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattachments, csinodes, csidrivers, csistoragecapacities]
    verbs: [list, watch]
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates, devicetaintrules]
    verbs: [list, watch]
  # Its own kinds. The patch on bindings is for their finalizer.
  - apiGroups: [tidegate.dev]
    resources: [autoscalingpolicies, nodegrouptemplates, healthprobepolicies, targetgroupbindings]
    verbs: [list, watch]
  - apiGroups: [tidegate.dev]
    resources: [autoscalingpolicies/status, nodegrouptemplates/status, healthprobepolicies/status, targetgroupbindings/status, targetgroupbindings]
    verbs: [patch]
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  # Removals and probes.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # Bindings, and the marks, gates and surges on pods.
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods, pods/status], verbs: [patch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status, capacitybuffers/status], verbs: [patch]}
  # The tools that it stands back from.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: {{ prepend .Values.clusterAutoscalerStatusNames "cluster-autoscaler-status" | toJson }}, verbs: [list, watch]}
  - {apiGroups: [elbv2.k8s.aws], resources: [targetgroupbindings], verbs: [list, watch]}
  {{- if .Values.clusterAPI.enabled }}
  # Cluster API.
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinesets, machinepools], verbs: [get, list]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments/scale, machinesets/scale, machinepools/scale], verbs: [patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, patch, delete]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get]}
  {{- end }}
  {{- if .Values.simulated.enabled }}
  # Playing machines and their kubelets.
  - {apiGroups: [""], resources: [nodes], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [create, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tidegate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate}
{{ include "tidegate.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tidegate], verbs: [get, update]}
  {{- with concat .Values.externalGRPC.tlsSecretNames (.Values.clusterAPI.kubeconfigSecretNames | default list) }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
  {{- end }}
  {{- if .Values.webhook.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [tidegate-webhook], verbs: [get, list, watch, create, patch, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tidegate.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate}
{{ include "tidegate.subjects" . }}
{{- if .Values.webhook.enabled }}
---
# This role owns the webhook's registration and Secret, so they are deleted with it. Some API servers let only those
# who may delete an object set its owner.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tidegate-webhook}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [tidegate-webhook]
    verbs: [list, watch, create, patch, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [tidegate-webhook], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tidegate-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tidegate-webhook}
{{ include "tidegate.subjects" . }}
{{- end }}
{{- if .Values.clusterAutoscalerCompat.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tidegate-compat, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tidegate-compat, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate-compat}
{{ include "tidegate.subjects" . }}
{{- end }}
