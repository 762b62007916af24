apiVersion: v1
data: {'10000': c8aaea5a-a006-47f8-8ec8-16e63ba01227}
kind: ConfigMap
metadata: {name: modelet-operator-ports, namespace: system}
