# `kubectl apply -k` on this folder uploads the model and applies the service.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service.yaml
configMapGenerator:
  - name: iris-model
    files: [model.onnx]
    options:
      disableNameSuffixHash: true
