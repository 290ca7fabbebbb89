# Holds borg-operator and borg-server, tagged with the chart's appVersion.
registry: ""
# Whole names, in place of the registry.
operatorImage: ""
serverImage: ""
# Secrets in the release's namespace, by name.
imagePullSecrets: []
# Whether volumes outlive their claims, which takes rights on PersistentVolumes.
volumeProtection: true
# Whether the operator keeps a copy of each generated passphrase in its own namespace.
passphraseCopies: true
# Whether to add the ServiceMonitor and the alerts. With null, that is done where their CRDs exist.
monitoring: null
# Laid over the spec of the operator's pod, for such as nodeSelector, tolerations and priorityClassName.
pod: {}
