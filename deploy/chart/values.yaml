# The registry that has the borg-operator and borg-server images, tagged with the chart's appVersion.
registry: ""
# Full image names, to use instead of `registry`.
operatorImage: ""
serverImage: ""
# The names of image pull Secrets in the release's namespace.
imagePullSecrets: []
# Whether a repository's PersistentVolume is kept when its PVC is deleted. This needs permissions on PersistentVolumes.
volumeProtection: true
# Whether the operator keeps a copy of each generated passphrase in its own namespace.
passphraseCopies: true
# Whether to add the ServiceMonitor and the alerts. With null, they are added if the cluster has their CRDs.
monitoring: null
# Whether every user may see if the operator is running. This binds a Role to system:authenticated, which some GKE
# clusters refuse. With null, it is on except on GKE.
operatorPresence: null
# Merged into the spec of the operator's pod, for fields such as nodeSelector, tolerations and priorityClassName.
pod: {}
