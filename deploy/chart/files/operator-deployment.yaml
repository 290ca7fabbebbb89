# Copied from deploy/operator-deployment.yaml by `BLESS=1 cargo test`. Do not edit.
# Apply crds/crds.yaml first. Replace registry.example with the registry that has your two images.
# `kubectl borg install`, the kustomization and the chart are all made from this file.
# Uninstalling keeps the roles annotated with helm.sh/resource-policy, because users still need them: their backups
# continue without the operator.
apiVersion: v1
kind: Namespace
metadata:
  name: borg-system
  labels:
    app.kubernetes.io/part-of: kubectl-borg
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: borg-operator
  namespace: borg-system
  labels: {app.kubernetes.io/part-of: kubectl-borg}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: borg-operator
  labels: {app.kubernetes.io/part-of: kubectl-borg}
rules:
  - apiGroups: [kopf.dev]
    resources: [borgbackuprepositories, borgbackupschedules]
    verbs: [get, list, watch, patch]
  # A schedule with a selector gets a child schedule for each PVC.
  - apiGroups: [kopf.dev]
    resources: [borgbackupschedules]
    verbs: [create, delete]
  - apiGroups: [kopf.dev]
    resources: [borgbackuprepositories/status, borgbackupschedules/status]
    verbs: [patch]
  # RBAC cannot restrict these by label. The operator watches all PVCs, and otherwise only objects with its own labels.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, secrets, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch, create, patch, delete]
  # The operator annotates a server's pod to make the kubelet refresh the mounted keys at once.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  # The operator checks whether a namespace or the CRD is being deleted, so that a repository does not block that.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [borgbackuprepositories.kopf.dev]
    verbs: [get, list, watch]
  # A server's pod gets no copier while the copier's ServiceAccount is missing, because that pod could not start.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  # Only events say why a pod's volume cannot be mounted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: borg-operator
  labels: {app.kubernetes.io/part-of: kubectl-borg}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: borg-operator}
subjects:
  - {kind: ServiceAccount, name: borg-operator, namespace: borg-system}
---
# Lets the operator keep a PersistentVolume when its PVC or namespace is deleted, and fill a new PVC from a backup.
# To turn both off, leave out this role and its binding, and set BORG_VOLUME_PROTECTION to "false" below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: borg-operator-volumes
  labels: {app.kubernetes.io/part-of: kubectl-borg}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: borg-operator-volumes
  labels: {app.kubernetes.io/part-of: kubectl-borg}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: borg-operator-volumes}
subjects:
  - {kind: ServiceAccount, name: borg-operator, namespace: borg-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: borg-view
  annotations: {helm.sh/resource-policy: keep}
  labels:
    app.kubernetes.io/part-of: kubectl-borg
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [kopf.dev]
    resources: [borgbackuprepositories, borgbackuprepositories/status, borgbackupschedules, borgbackupschedules/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: borg-edit
  annotations: {helm.sh/resource-policy: keep}
  labels:
    app.kubernetes.io/part-of: kubectl-borg
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [kopf.dev]
    resources: [borgbackuprepositories, borgbackupschedules]
    verbs: [create, update, patch, delete, deletecollection]
---
# Bind this with a RoleBinding to let a user run `kubectl borg connect` with an authorized key. It allows no changes to
# Kubernetes objects.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: borg-connect
  annotations: {helm.sh/resource-policy: keep}
  labels: {app.kubernetes.io/part-of: kubectl-borg}
rules:
  - apiGroups: [kopf.dev]
    resources: [borgbackuprepositories]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
---
# Lets the plugin tell any user that the operator is down, before it changes anything. Optional.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: borg-operator-presence
  namespace: borg-system
  labels: {app.kubernetes.io/part-of: kubectl-borg}
rules:
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [borg-operator]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: borg-operator-presence
  namespace: borg-system
  labels: {app.kubernetes.io/part-of: kubectl-borg}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: borg-operator-presence}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: borg-operator
  namespace: borg-system
  labels:
    app.kubernetes.io/name: borg-operator
    app.kubernetes.io/part-of: kubectl-borg
    app.kubernetes.io/version: 0.2.0
spec:
  # There is no leader election. Every write has a precondition, so a brief overlap does no harm.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: borg-operator}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: borg-operator
        app.kubernetes.io/part-of: kubectl-borg
      annotations: {kubectl.kubernetes.io/default-container: operator}
    spec:
      serviceAccountName: borg-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # Checks that the server image runs. Otherwise the operator would roll a broken image out to every repository.
      initContainers:
        - name: server-image
          image: registry.example/borg-server:0.2.0
          command: [borg-server, --version]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: operator
          image: registry.example/borg-operator:0.2.0
          env:
            - {name: BORG_SERVER_IMAGE, value: "registry.example/borg-server:0.2.0"}
            - {name: BORG_VOLUME_PROTECTION, value: "true"}
            - {name: BORG_PASSPHRASE_COPIES, value: "true"}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: borg-operator
  namespace: borg-system
  labels:
    app.kubernetes.io/name: borg-operator
    app.kubernetes.io/part-of: kubectl-borg
spec:
  selector: {app.kubernetes.io/name: borg-operator}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
