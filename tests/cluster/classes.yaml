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
# Like k3s's default: it enforces no size, cannot expand, ignores data sources, and binds when a pod needs it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab-unsized}
provisioner: lab.test/tmpfs
volumeBindingMode: WaitForFirstConsumer
parameters: {diskSize: 4Gi, ignoresDataSource: "true"}
---
# Like TopoLVM's, or a cloud's disks with one node in each zone: a volume stays where its first pod ran.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab-local}
provisioner: lab.test/tmpfs
volumeBindingMode: WaitForFirstConsumer
parameters: {tiedToNode: "true"}
---
# Like nfs-subdir's: it allows expansion, but nothing carries it out. Every volume is a share of 1Gi.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: lab-no-resizer}
provisioner: lab.test/tmpfs
allowVolumeExpansion: true
parameters: {diskSize: 1Gi, neverExpands: "true"}
