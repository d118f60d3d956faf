apiVersion: v1
kind: ConfigMap
metadata: {name: checks, namespace: tidegate-agent}
data:
  check-file: |
    #!/node/usr/bin/busybox sh
    if [ -e "$FILE" ]; then echo "the file is there"; exit 1; fi
---
apiVersion: tidegate.dev/v1
kind: HealthProbePolicy
metadata: {name: default}
spec:
  probes:
    - {name: kube-proxy, component: KubeProxy, startupGrace: 0s}
    - {name: kubelet, component: Kubelet, startupGrace: 0s}
    - {name: runtime, component: ContainerRuntime, startupGrace: 0s}
    - {name: events, kernelLog: {builtIn: Events}, startupGrace: 0s}
    - {name: read-only, kernelLog: {builtIn: ReadonlyFilesystem}, startupGrace: 0s}
    - {name: script, script: {file: check-file, reason: FileIsThere}, conditionType: FileProblem, startupGrace: 0s}
---
apiVersion: tidegate.dev/v1
kind: AutoscalingPolicy
metadata: {name: default}
spec:
  scaleDown: {enabled: false}
---
apiVersion: tidegate.dev/v1
kind: NodeGroupTemplate
metadata: {name: guests}
spec:
  provider:
    clusterAPI: {namespace: default, name: guests}
  maxSize: 2
---
# Its pod needs 40 s to stop, and says when it has.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: web
          image: localhost/busybox:1
          command: [/bin/busybox, sh, -c, "trap 'busybox sleep 40; echo stopped cleanly; exit' TERM; busybox httpd; busybox sleep 1d & wait"]
          readinessProbe:
            tcpSocket: {port: 80}
