image: {repository: localhost/tidegate, tag: trial, pullPolicy: Never}
env:
  - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
  - {name: ALIBABA_CLOUD_ECS_METADATA_DISABLED, value: "true"}
agent:
  enabled: true
  kernelLog: true
  scripts: checks
  # The image has no shell, so the script borrows the node's, which is linked statically.
  volumes: [{name: node, hostPath: {path: /}}]
  env: [{name: FILE, value: /node/root/broken}]
  volumeMounts: [{name: node, mountPath: /node, readOnly: true}]
