# What a namespace that denies all traffic must allow. Apply it where the repositories and the schedules are.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: borg-servers}
spec:
  podSelector:
    matchExpressions: [{key: borg.kopf.dev/repository, operator: Exists}]
  policyTypes: [Ingress]
  ingress:
    # The operator asks for space, the last write and sessions.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: borg-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: borg-operator}
      ports: [{port: 8080}]
    # Runs and restores of any namespace. They still need a key that is in force.
    - from:
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: borg.kopf.dev/schedule, operator: Exists}]
      ports: [{port: 2222}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: borg-runs}
spec:
  podSelector:
    matchExpressions: [{key: borg.kopf.dev/schedule, operator: Exists}]
  policyTypes: [Egress]
  egress:
    # A policy sees the pod's port, not the Service's 22.
    - to:
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: borg.kopf.dev/repository, operator: Exists}]
      ports: [{port: 2222}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
