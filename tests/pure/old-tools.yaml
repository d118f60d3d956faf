# What a cluster has before Tidegate, cut down to what bears on an import.
apiVersion: apps/v1
kind: Deployment
metadata: {name: autoscaler, namespace: kube-system}
spec:
  template:
    spec:
      containers:
        - name: autoscaler
          image: example.com/autoscaling/cluster-autoscaler:v1.34.0
          env:
            - {name: AWS_REGION, value: eu-west-1}
            - {name: CLUSTER, value: prod}
          command:
            - ./cluster-autoscaler
            - --v=4
            - --cloud-provider=aws
            - --nodes=1:5:GPU_Workers
            - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/$(CLUSTER),pool=web
            - --expander=priority,least-waste
            - --balance-similar-node-groups
            - --expendable-pods-priority-cutoff
            - "-5"
            - --max-nodes-total=200
            - --memory-total=0:4000
            - --scale-down-utilization-threshold=0.65
            - --scale-down-unneeded-time=5m0s
            - --skip-nodes-with-local-storage=false
            - --max-drain-parallelism=3
            - --scale-down-delay-after-failure=1m
            - --secret-token=hunter2
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-priority-expander, namespace: kube-system}
data:
  priorities: |
    50: [".*spot.*"]
    10: [GPU]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-status, namespace: kube-system}
data:
  status: |
    nodeGroups: [{name: web-spot}, {name: web-on-demand}, {name: GPU_Workers}]
---
apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata: {name: web, namespace: shop, finalizers: [elbv2.k8s.aws/resources]}
spec:
  serviceRef: {name: web, port: http}
  targetGroupARN: arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/0123456789abcdef
  targetGroupName: ""
  targetType: ip
  networking:
    ingress: [{from: [{securityGroup: {groupID: sg-0123abcd}}], ports: [{port: 8080, protocol: TCP}]}]
---
apiVersion: elbv2.k8s.aws/v1beta1
kind: TargetGroupBinding
metadata: {name: k8s-shop-api, namespace: shop, labels: {ingress.k8s.aws/stack-name: api}}
spec:
  serviceRef: {name: api, port: 80}
  targetGroupName: api
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: detector, namespace: kube-system}
spec:
  template:
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: detector
          image: example.com/detector
          command:
            - /bin/sh
            - -c
            - exec /node-problem-detector --config.system-log-monitor=/config/kernel-monitor.json,/config/docker-monitor.json
              --config.custom-plugin-monitor=/custom/checks.json,/config/health-checker-containerd.json
---
apiVersion: v1
kind: ConfigMap
metadata: {name: detector, namespace: kube-system}
data:
  checks.json: |
    {"plugin": "custom", "pluginConfig": {"invoke_interval": "20s"}, "rules": [
      {"condition": "KubeletUnhealthy", "reason": "Down", "path": "/bin/health-checker", "args": ["--component=kubelet", "--health-check-timeout=5s"]},
      {"condition": "ClockDrift", "reason": "NTPIsDown", "path": "/custom/ntp.sh"}]}
