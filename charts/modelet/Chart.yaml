apiVersion: v2
name: modelet
description: A Kubernetes-native model server
type: application
# Both follow the version in pyproject.toml. appVersion is the images' default tag.
version: 0.1.0
appVersion: 0.1.0
# The resource's CEL rules need it. The suffix admits versions such as 1.30.4-gke.1.
kubeVersion: ">=1.29.0-0"
keywords: [inference, model-serving, onnx]
