# Takes a snapshot of an etcd every hour. The Secret etcd-client has ca.crt, tls.crt and tls.key.
# To recover, restore the backup into a PVC and run `etcdutl snapshot restore snapshot.db` from there.
#
# If this is the cluster's own etcd, also keep a copy outside the cluster, because a restore needs a working cluster.
apiVersion: kopf.dev/v1
kind: BorgBackupSchedule
metadata:
  name: etcd
spec:
  destination: {name: main}
  passphraseSecretRef: {name: borg-passphrase}
  schedule: "0 * * * *"
  keep: 24
  retention: {daily: 14}
  source:
    dump:
      # Any image with etcdctl.
      image: registry.example/etcd:3.5
      command: [etcdctl, snapshot, save, /dump/snapshot.db]
      env:
        - {name: ETCDCTL_ENDPOINTS, value: "https://etcd:2379"}
        - {name: ETCDCTL_CACERT, value: /etc/etcd/ca.crt}
        - {name: ETCDCTL_CERT, value: /etc/etcd/tls.crt}
        - {name: ETCDCTL_KEY, value: /etc/etcd/tls.key}
      volumeMounts:
        - {name: certificates, mountPath: /etc/etcd}
    volumes:
      - name: certificates
        secret: {secretName: etcd-client}
