apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
# Only the test can reach this node, and it reads the pods' logs.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# Under emulation, a call to containerd can take minutes.
runtimeRequestTimeout: 10m
# Measuring the use of the disk is slow, and there is no registry to pull a collected image from.
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
# A changed ConfigMap reaches its volume this often. The default is a minute.
syncFrequency: 20s
