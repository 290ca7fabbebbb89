apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: lab.test/tmpfs
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab-fixed}
provisioner: lab.test/tmpfs
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab-retain}
provisioner: lab.test/tmpfs
reclaimPolicy: Retain
---
# Like k3s's default: it enforces no size, cannot expand, and binds when a pod needs it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab-unsized}
provisioner: lab.test/tmpfs
volumeBindingMode: WaitForFirstConsumer
parameters: {diskSize: 4Gi}
