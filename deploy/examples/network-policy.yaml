# The traffic to allow in a namespace that denies all traffic by default. Apply this in each namespace that has
# repositories or schedules.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: borg-servers}
spec:
  podSelector:
    matchExpressions: [{key: borg.kopf.dev/repository, operator: Exists}]
  policyTypes: [Ingress]
  ingress:
    # The operator asks each server for its used space, last write and sessions.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: borg-system}
          podSelector:
            matchLabels: {app.kubernetes.io/name: borg-operator}
      ports: [{port: 8080}]
    # Backup and restore pods from any namespace. They still need an authorized ssh key.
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
    # A NetworkPolicy matches the pod's port, not the Service's port 22.
    - to:
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: borg.kopf.dev/repository, operator: Exists}]
      ports: [{port: 2222}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
