# Needs the Prometheus Operator's CRDs.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: borg-operator
  namespace: borg-system
  labels:
    app.kubernetes.io/name: borg-operator
    app.kubernetes.io/part-of: kubectl-borg
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: borg-operator}
  endpoints:
    - port: metrics
      path: /metrics
      interval: 60s
      # A repository's `namespace` label must not be replaced by the operator's.
      honorLabels: true
