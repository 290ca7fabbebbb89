# Generated from crds/src by `BLESS=1 cargo test`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: borgbackuprepositories.kopf.dev
spec:
  group: kopf.dev
  names:
    categories:
    - borg
    kind: BorgBackupRepository
    plural: borgbackuprepositories
    shortNames:
    - borgrepo
    singular: borgbackuprepository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.storage
      name: Storage
      type: string
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .status.conditions[?(@.type=="Full")].status
      name: Full
      type: string
    - jsonPath: .status.conditions[?(@.type=="Verified")].status
      name: Verified
      type: string
    - jsonPath: .status.lastWrite
      name: Last-Write
      type: date
    - jsonPath: .status.purgeAt
      name: Purge
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .status.url
      name: URL
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Offsite")].status
      name: Offsite
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A BorgBackup repository, stored on a PersistentVolumeClaim and served over SSH
          with only `borg serve`.
        properties:
          spec:
            description: >-
              The size of the repository, the SSH keys that may use it, and the settings of
              its server.
            properties:
              allowedNamespaces:
                description: |-
                  Other namespaces whose schedules and restores may use this repository. They get append-only access.
                  The repository's own namespace is always allowed.
                items:
                  type: string
                type: array
              authorizedKeys:
                description: |-
                  SSH public keys that have full access, one key per entry.
                  An invalid entry is ignored and reported in the KeysValid condition.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 250
                type: array
              claimPolicy:
                description: |-
                  Where the PVC comes from. Create (the default) creates a new PVC.
                  Existing waits for a PVC with the same name as the repository, and adopts it.
                enum:
                - Create
                - Existing
                - null
                nullable: true
                type: string
              deletion:
                description: What happens when this BorgBackupRepository is deleted.
                nullable: true
                properties:
                  gracePeriod:
                    description: |-
                      How long the data is kept after the deletion before it is purged (erased permanently). Defaults to 30d.
                      A write to the repository restarts the period. With Never, only `kubectl borg purge` erases the data.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be Never or a duration above zero in s, h, d or w, such as 30d; the unit m
                        is not allowed, because borg reads it as months
                      rule: >-
                        self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                        self.matches('[1-9]'))
                  resource:
                    description: |-
                      What happens to the BorgBackupRepository object during the grace period. The data is kept either way.
                      Hold keeps the object in Terminating until the purge. Remove lets Kubernetes remove it immediately.
                      Defaults to Hold, or to Remove if Argo CD, Flux or Helm manages the object.
                    enum:
                    - Hold
                    - Remove
                    - null
                    nullable: true
                    type: string
                type: object
              image:
                description: >-
                  The container image of the server, which must contain borg-server. Defaults to
                  the operator's setting.
                nullable: true
                type: string
              offsite:
                description: >-
                  A copy of the repository in an S3 bucket, which is brought up to date after
                  each commit.
                nullable: true
                properties:
                  bandwidthLimit:
                    description: >-
                      The most bytes to transfer in a second, such as 10Mi. By default there is no
                      limit.
                    maxLength: 24
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size from 64Ki to 1Ei, such as 10Mi
                      rule: >-
                        self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                        quantity(self).compareTo(quantity('64Ki')) >= 0 && quantity(self).compareTo(quantity('1Ei')) <= 0
                  caSecretRef:
                    description: >-
                      The endpoint's certificate or that of its authority, if no public authority has
                      signed it.
                    nullable: true
                    properties:
                      key:
                        description: >-
                          The key in the Secret that holds the certificate, in PEM format. Defaults to
                          `ca.crt`.
                        maxLength: 253
                        nullable: true
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The name of a Secret in the repository's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9][-.a-z0-9]*$
                        type: string
                    required:
                    - name
                    type: object
                  credentialsSecretRef:
                    description: |-
                      The Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and optionally AWS_SESSION_TOKEN.
                      Its values can be changed without a restart.
                    nullable: true
                    properties:
                      name:
                        description: The name of a Secret in the repository's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9][-.a-z0-9]*$
                        type: string
                    required:
                    - name
                    type: object
                  endpoint:
                    description: The address of the S3 server, such as https://s3.example. Defaults to Amazon S3.
                    maxLength: 512
                    nullable: true
                    pattern: ^https?://[-_.:A-Za-z0-9\[\]]+(/[-_./A-Za-z0-9]*)?$
                    type: string
                  keep:
                    description: |-
                      How long a checkpoint is kept after the next one was made. Defaults to 30d, or to that of a restored
                      repository's original. The newest always stays.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be Never or a duration above zero in s, h, d or w, such as 30d; the unit m
                        is not allowed, because borg reads it as months
                      rule: >-
                        self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                        self.matches('[1-9]'))
                  lock:
                    description: |-
                      None, Governance or Compliance: the S3 Object Lock on everything that a kept checkpoint needs.
                      A new copy gets Governance where the bucket and the credentials can lock, and a restored one gets its original's lock.
                      Nobody can remove a Compliance lock, not even the bucket's owner.
                    enum:
                    - None
                    - Governance
                    - Compliance
                    - null
                    nullable: true
                    type: string
                  maxLag:
                    description: >-
                      The condition Offsite becomes false when a change has not been copied for this
                      long. Defaults to 24h.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be Never or a duration above zero in s, h, d or w, such as 30d; the unit m
                        is not allowed, because borg reads it as months
                      rule: >-
                        self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                        self.matches('[1-9]'))
                  proxy:
                    description: |-
                      An HTTP proxy that leads to the endpoint, such as http://proxy.example:3128. If it asks for a login, the Secret
                      with the credentials has USER:PASSWORD under the key PROXY_USER.
                    maxLength: 512
                    nullable: true
                    pattern: ^https?://[-_.:A-Za-z0-9\[\]]+(/[-_./A-Za-z0-9]*)?$
                    type: string
                  region:
                    description: >-
                      The bucket's region. Defaults to us-east-1, or to the one that a server at
                      another endpoint asks for.
                    maxLength: 63
                    nullable: true
                    pattern: ^[-a-zA-Z0-9]+$
                    type: string
                  restore:
                    description: |-
                      With IfEmpty, a new and empty volume fills itself from the bucket before any client is served.
                      Only does the same, and never writes to the bucket. With Never, the default, a new volume beside checkpoints serves no client.
                    enum:
                    - Never
                    - IfEmpty
                    - Only
                    - null
                    nullable: true
                    type: string
                  serviceAccountName:
                    description: >-
                      A ServiceAccount that is linked to a role in AWS, to use in place of
                      credentialsSecretRef.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9][-.a-z0-9]*$
                    type: string
                  url:
                    description: >-
                      The bucket and the prefix, as s3://BUCKET/PREFIX. Each repository needs a
                      prefix of its own.
                    maxLength: 512
                    pattern: >-
                      ^s3://[A-Za-z0-9][-_.A-Za-z0-9]{1,61}[A-Za-z0-9](/[-_A-Za-z0-9][-_.A-Za-z0-9]*)*/?$
                    type: string
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: set either credentialsSecretRef or serviceAccountName
                  rule: has(self.credentialsSecretRef) != has(self.serviceAccountName)
                - message: a lock lasts as long as keep, so keep cannot be Never
                  rule: "!has(self.lock) || self.lock == 'None' || !has(self.keep) || self.keep != 'Never'"
              pod:
                description: >-
                  Settings for the server's pod. After a change, the pod restarts as soon as no
                  client is connected.
                nullable: true
                properties:
                  affinity:
                    description: The pod's scheduling constraints, as in a pod's spec.affinity.
                    nullable: true
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the pod.
                    nullable: true
                    type: object
                  imagePullSecrets:
                    description: The Secrets for pulling the pod's images, as in a pod's spec.imagePullSecrets.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    nullable: true
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: >-
                      Additional labels for the pod. They cannot override the labels that the
                      operator sets.
                    nullable: true
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The node labels that the pod requires, as in a pod's spec.nodeSelector.
                    nullable: true
                    type: object
                  priorityClassName:
                    description: The name of the pod's PriorityClass, as in a pod's spec.priorityClassName.
                    nullable: true
                    type: string
                  resources:
                    description: >-
                      The resource requests and limits of each container. Defaults to requests of 10m
                      CPU and 64Mi memory, and no limits.
                    nullable: true
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  securityContext:
                    description: |-
                      The pod's security context. The fields that you set override the defaults.
                      By default, the pod runs as user and group 1000, or as the user and group that OpenShift assigns.
                    nullable: true
                    properties:
                      appArmorProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        type: string
                      runAsGroup:
                        format: int64
                        type: integer
                      runAsNonRoot:
                        type: boolean
                      runAsUser:
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        type: string
                      seLinuxOptions:
                        properties:
                          level:
                            type: string
                          role:
                            type: string
                          type:
                            type: string
                          user:
                            type: string
                        type: object
                      seccompProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        items:
                          format: int64
                          type: integer
                        type: array
                      supplementalGroupsPolicy:
                        type: string
                      sysctls:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                      windowsOptions:
                        properties:
                          gmsaCredentialSpec:
                            type: string
                          gmsaCredentialSpecName:
                            type: string
                          hostProcess:
                            type: boolean
                          runAsUserName:
                            type: string
                        type: object
                    type: object
                  tolerations:
                    description: The taints that the pod tolerates, as in a pod's spec.tolerations.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    nullable: true
                    type: array
                type: object
              restrictedKeys:
                description: |-
                  SSH public keys that are append-only or that expire.
                  A key that is listed twice gets the more restricted access and the earlier expiry.
                items:
                  properties:
                    access:
                      description: |-
                        Full (the default) or AppendOnly.
                        Data that an append-only key deletes stays on the volume, and a rollback can bring it back.
                      enum:
                      - AppendOnly
                      - Full
                      - null
                      nullable: true
                      type: string
                    expires:
                      description: |-
                        When the key stops working and its open sessions are closed, such as 2027-06-01T00:00:00Z.
                        A date without a time means 00:00 UTC on that day.
                      nullable: true
                      type: string
                    key:
                      description: An SSH public key.
                      maxLength: 16384
                      type: string
                  required:
                  - key
                  type: object
                  x-kubernetes-validations:
                  - message: a restricted key must set access, expires or both
                    rule: has(self.access) || has(self.expires)
                maxItems: 250
                type: array
              service:
                description: >-
                  Settings for an additional Service that lets clients outside the cluster
                  connect.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Service.
                    nullable: true
                    type: object
                  externalHost:
                    description: |-
                      The host name or IP address that clients are told to connect to.
                      Defaults to the address of the load balancer or of the node.
                    maxLength: 253
                    nullable: true
                    pattern: ^[A-Za-z0-9:][-A-Za-z0-9.:]*$
                    type: string
                  externalPort:
                    description: >-
                      The port of the load balancer. Defaults to 2222, because the nodes may use port
                      22 for their own SSH server.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  loadBalancerSourceRanges:
                    description: >-
                      The client networks that may connect through the load balancer, such as
                      192.0.2.0/24.
                    items:
                      type: string
                    nullable: true
                    type: array
                  nodePort:
                    description: >-
                      The port to open on every node. By default, Kubernetes chooses one, and with
                      loadBalancerSourceRanges there is none.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  type:
                    description: LoadBalancer or NodePort. With ClusterIP, no additional Service is created.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: >-
                    a NodePort cannot enforce loadBalancerSourceRanges; use type LoadBalancer, or
                    remove them and use a firewall
                  rule: >-
                    self.type != 'NodePort' || !has(self.loadBalancerSourceRanges) ||
                    size(self.loadBalancerSourceRanges) == 0
              staleAfter:
                description: >-
                  The Stale condition becomes true if no client has written to the repository for
                  this long, such as 36h.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be Never or a duration above zero in s, h, d or w, such as 30d; the unit m
                    is not allowed, because borg reads it as months
                  rule: >-
                    self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                    self.matches('[1-9]'))
              storage:
                description: |-
                  The size of the repository's PersistentVolumeClaim (PVC), from 128Mi to 1Ei.
                  This is also the repository's quota. You can increase it, but not decrease it.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size from 128Mi to 1Ei, such as 100Gi or 1.5Ti
                  rule: >-
                    self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                    quantity(self).compareTo(quantity('128Mi')) >= 0 && quantity(self).compareTo(quantity('1Ei')) <= 0
              storageClassName:
                description: |-
                  The StorageClass of the PVC. Defaults to the cluster's default StorageClass.
                  Changing it has no effect once the PVC exists.
                nullable: true
                type: string
              undoWindow:
                description: |-
                  For how long `kubectl borg rollback` can undo anything that any client has done, such as 7d.
                  Every client is then append-only, and the server compacts once in each such period.
                  By default, what clients delete and compact is kept for 7 days, unless a backup needs its space. Never turns that off.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration above zero in s, h, d or w, such as 7d, or Never
                  rule: >-
                    self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                    self.matches('[1-9]'))
              verifyEvery:
                description: |-
                  How often the server reads every segment in the background to find damage, and reads the off-site copy back.
                  Defaults to 30d. Never turns it off.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be Never or a duration above zero in s, h, d or w, such as 30d; the unit m
                    is not allowed, because borg reads it as months
                  rule: >-
                    self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                    self.matches('[1-9]'))
            required:
            - storage
            type: object
            x-kubernetes-validations:
            - message: authorizedKeys and restrictedKeys can have at most 250 keys in total
              rule: "(has(self.authorizedKeys) ? size(self.authorizedKeys) : 0) + (has(self.restrictedKeys) ? size(self.restrictedKeys) : 0) <= 250"
            - message: the keys can be at most 192 KiB in total
              rule: "!has(self.authorizedKeys) || size(bytes(self.authorizedKeys.join())) <= 196608"
          status:
            default: {}
            description: The state of the repository when the operator last observed it.
            nullable: true
            properties:
              capacity:
                description: The capacity that the repository's PVC reports.
                nullable: true
                type: string
              conditions:
                description: |-
                  The conditions Ready, Reconciling, Stalled, KeysValid, Resizing, Full, Stale and Verified.
                  A repository that uses spec.service also has Exposed. With spec.offsite it has Offsite, and with spec.undoWindow it has UndoWindow.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              external:
                description: The address that clients outside the cluster connect to.
                nullable: true
                properties:
                  host:
                    description: The host name or IP address.
                    type: string
                  port:
                    description: The TCP port.
                    format: int32
                    type: integer
                required:
                - host
                - port
                type: object
              hostKey:
                description: The server's public SSH host key.
                nullable: true
                type: string
              keysDigest:
                description: A hash of the set of keys that the server currently accepts.
                nullable: true
                type: string
              lastRollback:
                description: The last rollback that has undone transactions.
                nullable: true
                properties:
                  at:
                    description: When the repository was rolled back.
                    type: string
                  to:
                    description: The time of the transaction that it was rolled back to.
                    type: string
                required:
                - at
                - to
                type: object
              lastWrite:
                description: >-
                  When a client last created or deleted an archive. Compaction and other
                  maintenance do not count.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The metadata.generation that this status describes, or -1 if the operator has
                  not seen the object yet.
                format: int64
                nullable: true
                type: integer
              offsite:
                description: The off-site copy. The condition Offsite says whether it is up to date.
                nullable: true
                properties:
                  lastCheckpoint:
                    description: The ID of the newest checkpoint.
                    nullable: true
                    type: string
                  lastCheckpointTime:
                    description: When the newest checkpoint was made.
                    nullable: true
                    type: string
                  lockedUntil:
                    description: >-
                      Until when all of the newest checkpoint is locked. The copier renews the locks
                      for as long as it runs.
                    nullable: true
                    type: string
                  protection:
                    description: The lock that is in force. Absent until the copier has tested the bucket.
                    nullable: true
                    properties:
                      liftable:
                        description: >-
                          Whether the copier's own credentials can lift the lock. Absent if that has not
                          been tried.
                        nullable: true
                        type: boolean
                      lock:
                        description: None, Governance or Compliance.
                        enum:
                        - None
                        - Governance
                        - Compliance
                        type: string
                    required:
                    - lock
                    type: object
                  restoredFrom:
                    description: The ID of the checkpoint that the volume was restored from.
                    nullable: true
                    type: string
                type: object
              outdatedImage:
                description: >-
                  The server's image, if it has turned out to be too old for anything but serving
                  Borg clients.
                nullable: true
                type: string
              purgeAt:
                description: When the data of a deleted repository will be purged (erased permanently).
                nullable: true
                type: string
              repositoryId:
                description: Borg's ID of the repository. It is set once `borg init` has run.
                nullable: true
                type: string
              schedules:
                description: The BorgBackupSchedules whose SSH keys the server accepts.
                items:
                  properties:
                    access:
                      description: >-
                        Full for a schedule in the repository's own namespace, and AppendOnly for a
                        schedule in any other.
                      enum:
                      - AppendOnly
                      - Full
                      type: string
                    key:
                      description: The schedule's SSH public key.
                      type: string
                    schedule:
                      description: The BorgBackupSchedule, as NAMESPACE/NAME.
                      type: string
                  required:
                  - access
                  - key
                  - schedule
                  type: object
                type: array
              serverVersion:
                description: The version of the running server.
                nullable: true
                type: string
              state:
                description: "The state in one word: Pending, Ready, Stalled, Paused, Deleted, Purging or Orphaned."
                nullable: true
                type: string
              undoBytes:
                description: The part of usedBytes that the undo window keeps from earlier compactions.
                format: int64
                nullable: true
                type: integer
              url:
                description: The URL of the repository, to use as BORG_REPO.
                nullable: true
                type: string
              used:
                description: >-
                  usedBytes in readable form, with its percentage of the repository's size, such
                  as 1.2Gi (12%).
                nullable: true
                type: string
              usedBytes:
                description: |-
                  The space that the repository uses, in bytes. It is updated after a write, or a change of 1% of spec.storage.
                  Like every field that comes from the server, it is absent while the operator cannot reach the server.
                format: int64
                nullable: true
                type: integer
              volumeProtection:
                description: |-
                  Whether the PersistentVolume is kept if its PVC or its namespace is deleted.
                  On, Off, or Pending until the PVC is bound.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: BorgBackupRepository
        type: object
        x-kubernetes-validations:
        - message: "the name must be a valid Service name: at most 63 lower-case letters, digits and hyphens, starting with a letter and not ending with a hyphen"
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: borgbackupschedules.kopf.dev
spec:
  group: kopf.dev
  names:
    categories:
    - borg
    kind: BorgBackupSchedule
    plural: borgbackupschedules
    shortNames:
    - borgschedule
    singular: borgbackupschedule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.schedule
      name: Schedule
      type: string
    - jsonPath: .spec.destination.name
      name: Repository
      type: string
    - jsonPath: .status.conditions[?(@.type=="SchedulingActive")].reason
      name: State
      type: string
    - jsonPath: .status.currentBackups[-1:].phase
      name: Last-Run
      type: string
    - jsonPath: .status.lastSuccess
      name: Last-Success
      type: date
    - jsonPath: .status.nextRun
      name: Next-Run
      type: string
    - jsonPath: .status.conditions[?(@.type=="BackedUp")].status
      name: Backed-Up
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Backs up PersistentVolumeClaims, a database dump or a namespace's objects to a
          BorgBackupRepository.
        properties:
          spec:
            description: What to back up, to which repository, when, and which archives to keep.
            properties:
              cache:
                description: |-
                  Settings for the PVC that stores Borg's cache between runs.
                  If this is not set, a source PVC of less than 1Gi gets no cache.
                nullable: true
                properties:
                  storage:
                    description: |-
                      The size of the cache PVC. Defaults to a fiftieth of the source PVC, from 256Mi to 8Gi, or to 1Gi for a dump.
                      Changing it has no effect once the PVC exists.
                    nullable: true
                    pattern: ^[1-9][0-9]{0,5}[MGT]i?$
                    type: string
                  storageClassName:
                    description: |-
                      The StorageClass of the cache PVC. Defaults to that of the source PVC, unless the source is shared between nodes
                      or was provisioned by hand, and otherwise to the cluster's default.
                      Changing it has no effect once the PVC exists.
                    nullable: true
                    type: string
                type: object
              compression:
                description: >-
                  How Borg compresses new data, as in `borg create --compression`, such as
                  zstd,3. Defaults to lz4.
                nullable: true
                pattern: ^(auto,)?(none|lz4|zstd(,([1-9]|1[0-9]|2[0-2]))?|(zlib|lzma)(,[0-9])?)$
                type: string
              deadline:
                description: >-
                  The time limit for a run, including its waiting time and retries. Defaults to
                  12h. Never means no limit.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be Never or a duration above zero in s, h, d or w, such as 30d; the unit m
                    is not allowed, because borg reads it as months
                  rule: >-
                    self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                    self.matches('[1-9]'))
              destination:
                description: |-
                  The BorgBackupRepository to back up to.
                  A repository in another namespace must list the schedule's namespace in its spec.allowedNamespaces.
                properties:
                  name:
                    description: The name of the BorgBackupRepository.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: The namespace of the BorgBackupRepository. Defaults to the schedule's namespace.
                    maxLength: 63
                    nullable: true
                    pattern: ^[-a-z0-9]+$
                    type: string
                required:
                - name
                type: object
              drill:
                description: >-
                  Restores the newest archive regularly, to prove that it can be restored. The
                  condition Restorable has the result.
                nullable: true
                properties:
                  check:
                    description: |-
                      A container that finds the restored files in /restore, and must exit with 0. It has the same fields as a
                      container in a pod, except volumeMounts. Without it, a drill reads and decrypts the archive, and writes nothing.
                    nullable: true
                    properties:
                      args:
                        items:
                          type: string
                        type: array
                      command:
                        items:
                          type: string
                        type: array
                      env:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                            valueFrom:
                              properties:
                                configMapKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                                fieldRef:
                                  properties:
                                    apiVersion:
                                      type: string
                                    fieldPath:
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                resourceFieldRef:
                                  properties:
                                    containerName:
                                      type: string
                                    divisor:
                                      nullable: true
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                secretKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      envFrom:
                        items:
                          properties:
                            configMapRef:
                              properties:
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                            prefix:
                              type: string
                            secretRef:
                              properties:
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                          type: object
                        type: array
                      image:
                        type: string
                      imagePullPolicy:
                        type: string
                      lifecycle:
                        properties:
                          postStart:
                            properties:
                              exec:
                                properties:
                                  command:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              httpGet:
                                properties:
                                  host:
                                    type: string
                                  httpHeaders:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  path:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    type: string
                                required:
                                - port
                                type: object
                              sleep:
                                properties:
                                  seconds:
                                    format: int64
                                    type: integer
                                required:
                                - seconds
                                type: object
                              tcpSocket:
                                properties:
                                  host:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                required:
                                - port
                                type: object
                            type: object
                          preStop:
                            properties:
                              exec:
                                properties:
                                  command:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              httpGet:
                                properties:
                                  host:
                                    type: string
                                  httpHeaders:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  path:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    type: string
                                required:
                                - port
                                type: object
                              sleep:
                                properties:
                                  seconds:
                                    format: int64
                                    type: integer
                                required:
                                - seconds
                                type: object
                              tcpSocket:
                                properties:
                                  host:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                required:
                                - port
                                type: object
                            type: object
                          stopSignal:
                            type: string
                        type: object
                      livenessProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            containerPort:
                              format: int32
                              type: integer
                            hostIP:
                              type: string
                            hostPort:
                              format: int32
                              type: integer
                            name:
                              type: string
                            protocol:
                              type: string
                          required:
                          - containerPort
                          type: object
                        type: array
                      readinessProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      resizePolicy:
                        items:
                          properties:
                            resourceName:
                              type: string
                            restartPolicy:
                              type: string
                          required:
                          - resourceName
                          - restartPolicy
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      restartPolicy:
                        type: string
                      securityContext:
                        properties:
                          allowPrivilegeEscalation:
                            type: boolean
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          capabilities:
                            properties:
                              add:
                                items:
                                  type: string
                                type: array
                              drop:
                                items:
                                  type: string
                                type: array
                            type: object
                          privileged:
                            type: boolean
                          procMount:
                            type: string
                          readOnlyRootFilesystem:
                            type: boolean
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      startupProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      stdin:
                        type: boolean
                      stdinOnce:
                        type: boolean
                      terminationMessagePath:
                        type: string
                      terminationMessagePolicy:
                        type: string
                      tty:
                        type: boolean
                      volumeDevices:
                        items:
                          properties:
                            devicePath:
                              type: string
                            name:
                              type: string
                          required:
                          - devicePath
                          - name
                          type: object
                        type: array
                      volumeMounts:
                        items:
                          properties:
                            mountPath:
                              type: string
                            mountPropagation:
                              type: string
                            name:
                              type: string
                            readOnly:
                              type: boolean
                            recursiveReadOnly:
                              type: string
                            subPath:
                              type: string
                            subPathExpr:
                              type: string
                          required:
                          - mountPath
                          - name
                          type: object
                        type: array
                      workingDir:
                        type: string
                    required:
                    - image
                    type: object
                    x-kubernetes-validations:
                    - message: the check container gets only /restore
                      rule: "!has(self.volumeMounts)"
                  schedule:
                    description: |-
                      When to run a drill: a cron schedule, in the time zone of spec.timeZone. Drills begin after the first backup.
                      If it is not set, a drill runs only with `kubectl borg schedule drill`.
                    nullable: true
                    type: string
                  volume:
                    description: >-
                      Gives each drill a new volume for /restore. Without it, /restore is on the
                      node's disk.
                    nullable: true
                    properties:
                      storage:
                        description: The size of the volume, such as 200Gi.
                        pattern: ^[1-9][0-9]{0,17}(k|Ki|[MGTP]i?)?$
                        type: string
                      storageClassName:
                        description: The StorageClass of the volume. Defaults to the cluster's default StorageClass.
                        nullable: true
                        type: string
                    required:
                    - storage
                    type: object
                type: object
              keep:
                description: |-
                  How many of the newest complete archives are always kept. Defaults to 20, and must be at least 1.
                  If spec.retention is not set either, the last archive of each of the last 14 days is kept too.
                  This also applies when spec.retention is set: the archives that it selects are kept in addition to these.
                format: int32
                nullable: true
                type: integer
                x-kubernetes-validations:
                - message: must be 1 or more; to keep every archive, set a large number
                  rule: self >= 1
              passphraseSecretRef:
                description: >-
                  The Secret that holds the repository's passphrase. The operator never changes
                  or deletes this Secret.
                properties:
                  key:
                    description: The key in the Secret that holds the passphrase. Defaults to `passphrase`.
                    nullable: true
                    type: string
                  name:
                    description: The name of a Secret in the schedule's namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9][-.a-z0-9]*$
                    type: string
                required:
                - name
                type: object
              ping:
                description: Tells a monitoring service when a run starts, succeeds and fails.
                nullable: true
                properties:
                  urlSecretRef:
                    description: |-
                      The Secret with the URL. A run requests URL/start when it starts, URL when it has made a backup, and URL/fail
                      otherwise. The name of the source PVC replaces {claim} in the URL.
                    properties:
                      key:
                        description: The key in the Secret that holds the URL. Defaults to `url`.
                        nullable: true
                        type: string
                      name:
                        description: The name of a Secret in the schedule's namespace.
                        maxLength: 253
                        pattern: ^[a-z0-9][-.a-z0-9]*$
                        type: string
                    required:
                    - name
                    type: object
                required:
                - urlSecretRef
                type: object
              pod:
                description: |-
                  Settings for the pods that run the backups.
                  An fsGroup is applied as a supplemental group, so that Kubernetes does not change the source's files.
                nullable: true
                properties:
                  affinity:
                    description: The pod's scheduling constraints, as in a pod's spec.affinity.
                    nullable: true
                    properties:
                      nodeAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                preference:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            properties:
                              nodeSelectorTerms:
                                items:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                podAffinityTerm:
                                  properties:
                                    labelSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    namespaces:
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            items:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the pod.
                    nullable: true
                    type: object
                  imagePullSecrets:
                    description: The Secrets for pulling the pod's images, as in a pod's spec.imagePullSecrets.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    nullable: true
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: >-
                      Additional labels for the pod. They cannot override the labels that the
                      operator sets.
                    nullable: true
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The node labels that the pod requires, as in a pod's spec.nodeSelector.
                    nullable: true
                    type: object
                  priorityClassName:
                    description: The name of the pod's PriorityClass, as in a pod's spec.priorityClassName.
                    nullable: true
                    type: string
                  resources:
                    description: >-
                      The resource requests and limits of each container. Defaults to requests of 10m
                      CPU and 64Mi memory, and no limits.
                    nullable: true
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  securityContext:
                    description: |-
                      The pod's security context. The fields that you set override the defaults.
                      By default, the pod runs as user and group 1000, or as the user and group that OpenShift assigns.
                    nullable: true
                    properties:
                      appArmorProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      fsGroup:
                        format: int64
                        type: integer
                      fsGroupChangePolicy:
                        type: string
                      runAsGroup:
                        format: int64
                        type: integer
                      runAsNonRoot:
                        type: boolean
                      runAsUser:
                        format: int64
                        type: integer
                      seLinuxChangePolicy:
                        type: string
                      seLinuxOptions:
                        properties:
                          level:
                            type: string
                          role:
                            type: string
                          type:
                            type: string
                          user:
                            type: string
                        type: object
                      seccompProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      supplementalGroups:
                        items:
                          format: int64
                          type: integer
                        type: array
                      supplementalGroupsPolicy:
                        type: string
                      sysctls:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        type: array
                      windowsOptions:
                        properties:
                          gmsaCredentialSpec:
                            type: string
                          gmsaCredentialSpecName:
                            type: string
                          hostProcess:
                            type: boolean
                          runAsUserName:
                            type: string
                        type: object
                    type: object
                  tolerations:
                    description: The taints that the pod tolerates, as in a pod's spec.tolerations.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    nullable: true
                    type: array
                type: object
              retention:
                description: |-
                  Older archives to keep in addition to the newest spec.keep archives (20 by default).
                  Each rule keeps the last archive of that many hours, days, weeks, months or years, in spec.timeZone.
                  A period does not count if it has no archive, or if keep or a shorter rule already keeps its last archive.
                  While there are too few periods to satisfy a rule, the oldest archive is kept as well.
                nullable: true
                properties:
                  daily:
                    description: >-
                      Keeps the last archive of this many days, in addition to the newest spec.keep
                      archives (20 by default).
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  hourly:
                    description: >-
                      Keeps the last archive of this many hours, in addition to the newest spec.keep
                      archives (20 by default).
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  monthly:
                    description: >-
                      Keeps the last archive of this many months, in addition to the newest spec.keep
                      archives (20 by default).
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  weekly:
                    description: |-
                      Keeps the last archive of this many weeks, in addition to the newest spec.keep archives (20 by default).
                      A week starts on Monday.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  yearly:
                    description: >-
                      Keeps the last archive of this many years, in addition to the newest spec.keep
                      archives (20 by default).
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              retries:
                description: |-
                  How many times a failed run is retried. Defaults to 2.
                  A run is not retried if that cannot help, for example when the passphrase is wrong.
                format: int32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              schedule:
                description: |-
                  When to run: a cron schedule with five fields, or @hourly, @daily, @weekly, @monthly or @yearly.
                  If it is not set, the backup runs once, immediately.
                nullable: true
                type: string
              serviceAccountName:
                description: >-
                  The ServiceAccount of the schedule's pods. Only a dump container, or a run that
                  saves objects, gets its token.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9][-.a-z0-9]*$
                type: string
              source:
                description: |-
                  What to back up: a PersistentVolumeClaim (PVC), several PVCs, the files that a dump container writes,
                  or the namespace's objects.
                  A schedule without a source never runs. It only gives restores access to the repository.
                nullable: true
                properties:
                  changeDetection:
                    description: |-
                      Which time tells Borg that a file has changed and must be read again. Defaults to Ctime, which misses no change.
                      Mtime saves reading every file after Kubernetes has applied an fsGroup, but misses a change that keeps the
                      file's size, inode and modification time. With the method Clone, Mtime ignores inodes too.
                    enum:
                    - Ctime
                    - Mtime
                    - null
                    nullable: true
                    type: string
                  claimName:
                    description: >-
                      The name of the PVC to back up, in the schedule's namespace. It is mounted
                      read-only.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9][-.a-z0-9]*$
                    type: string
                  claimSelector:
                    description: |-
                      Selects the PVCs to back up by their labels, in the schedule's namespace. An empty selector selects all of them.
                      The operator creates a child schedule for each PVC, up to 50, and starts them a minute apart.
                    nullable: true
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  dump:
                    description: |-
                      A container that writes the files to back up into /dump. It has the same fields as a container in a pod.
                      The files are archived only if the container succeeds.
                    nullable: true
                    properties:
                      args:
                        items:
                          type: string
                        type: array
                      command:
                        items:
                          type: string
                        type: array
                      env:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                            valueFrom:
                              properties:
                                configMapKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                                fieldRef:
                                  properties:
                                    apiVersion:
                                      type: string
                                    fieldPath:
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                resourceFieldRef:
                                  properties:
                                    containerName:
                                      type: string
                                    divisor:
                                      nullable: true
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                secretKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      envFrom:
                        items:
                          properties:
                            configMapRef:
                              properties:
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                            prefix:
                              type: string
                            secretRef:
                              properties:
                                name:
                                  type: string
                                optional:
                                  type: boolean
                              required:
                              - name
                              type: object
                          type: object
                        type: array
                      image:
                        type: string
                      imagePullPolicy:
                        type: string
                      lifecycle:
                        properties:
                          postStart:
                            properties:
                              exec:
                                properties:
                                  command:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              httpGet:
                                properties:
                                  host:
                                    type: string
                                  httpHeaders:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  path:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    type: string
                                required:
                                - port
                                type: object
                              sleep:
                                properties:
                                  seconds:
                                    format: int64
                                    type: integer
                                required:
                                - seconds
                                type: object
                              tcpSocket:
                                properties:
                                  host:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                required:
                                - port
                                type: object
                            type: object
                          preStop:
                            properties:
                              exec:
                                properties:
                                  command:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              httpGet:
                                properties:
                                  host:
                                    type: string
                                  httpHeaders:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  path:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    type: string
                                required:
                                - port
                                type: object
                              sleep:
                                properties:
                                  seconds:
                                    format: int64
                                    type: integer
                                required:
                                - seconds
                                type: object
                              tcpSocket:
                                properties:
                                  host:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                required:
                                - port
                                type: object
                            type: object
                          stopSignal:
                            type: string
                        type: object
                      livenessProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            containerPort:
                              format: int32
                              type: integer
                            hostIP:
                              type: string
                            hostPort:
                              format: int32
                              type: integer
                            name:
                              type: string
                            protocol:
                              type: string
                          required:
                          - containerPort
                          type: object
                        type: array
                      readinessProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      resizePolicy:
                        items:
                          properties:
                            resourceName:
                              type: string
                            restartPolicy:
                              type: string
                          required:
                          - resourceName
                          - restartPolicy
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      restartPolicy:
                        type: string
                      securityContext:
                        properties:
                          allowPrivilegeEscalation:
                            type: boolean
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          capabilities:
                            properties:
                              add:
                                items:
                                  type: string
                                type: array
                              drop:
                                items:
                                  type: string
                                type: array
                            type: object
                          privileged:
                            type: boolean
                          procMount:
                            type: string
                          readOnlyRootFilesystem:
                            type: boolean
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      startupProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      stdin:
                        type: boolean
                      stdinOnce:
                        type: boolean
                      terminationMessagePath:
                        type: string
                      terminationMessagePolicy:
                        type: string
                      tty:
                        type: boolean
                      volumeDevices:
                        items:
                          properties:
                            devicePath:
                              type: string
                            name:
                              type: string
                          required:
                          - devicePath
                          - name
                          type: object
                        type: array
                      volumeMounts:
                        items:
                          properties:
                            mountPath:
                              type: string
                            mountPropagation:
                              type: string
                            name:
                              type: string
                            readOnly:
                              type: boolean
                            recursiveReadOnly:
                              type: string
                            subPath:
                              type: string
                            subPathExpr:
                              type: string
                          required:
                          - mountPath
                          - name
                          type: object
                        type: array
                      workingDir:
                        type: string
                    required:
                    - image
                    type: object
                  dumpVolume:
                    description: >-
                      Gives each run a new volume for /dump. Without it, /dump is on the node's disk,
                      and may hold up to 10Gi.
                    nullable: true
                    properties:
                      storage:
                        description: The size of the volume, such as 200Gi.
                        pattern: ^[1-9][0-9]{0,17}(k|Ki|[MGTP]i?)?$
                        type: string
                      storageClassName:
                        description: The StorageClass of the volume. Defaults to the cluster's default StorageClass.
                        nullable: true
                        type: string
                    required:
                    - storage
                    type: object
                  excludeCaches:
                    description: >-
                      If true, the content of every directory that has a CACHEDIR.TAG file is left
                      out.
                    type: boolean
                  excludes:
                    description: >-
                      Borg patterns for the files to exclude, relative to the root of the source,
                      such as cache or *.tmp.
                    items:
                      type: string
                    type: array
                  method:
                    description: |-
                      Live reads the PVC itself. Clone reads a copy that the storage driver makes for each run.
                      By default a run reads the PVC itself, and does not count as a backup if a database's files changed meanwhile.
                      Setting Live accepts that risk.
                    enum:
                    - Live
                    - Clone
                    - null
                    nullable: true
                    type: string
                  objects:
                    description: |-
                      Backs up the objects of the schedule's namespace, as GROUP/KIND/NAME.yaml. Write it as {}.
                      A run saves the kinds that spec.serviceAccountName may list, and names the others.
                    nullable: true
                    type: object
                  paths:
                    description: |-
                      The paths to back up, relative to the root of the source. Defaults to everything.
                      The run fails if a path does not exist.
                    items:
                      type: string
                    type: array
                  volumes:
                    description: >-
                      The volumes that the dump container's volumeMounts refer to, in the same format
                      as in a pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-validations:
                - message: set exactly one of claimName, claimSelector, dump and objects
                  rule: "[has(self.claimName), has(self.claimSelector), has(self.dump), has(self.objects)].exists_one(is_set, is_set)"
                - message: the method Clone needs claimName or claimSelector
                  rule: "!(has(self.dump) || has(self.objects)) || !has(self.method) || self.method == 'Live'"
                - message: dumpVolume needs a dump
                  rule: has(self.dump) || !has(self.dumpVolume)
              suspend:
                description: |-
                  If true, no more scheduled runs or drills start. A run that has already started continues.
                  If a run was missed while the schedule was suspended, it starts as soon as you resume the schedule.
                type: boolean
              timeZone:
                description: >-
                  The time zone of the cron schedule and of retention, such as Europe/Berlin.
                  Defaults to UTC.
                nullable: true
                type: string
            required:
            - destination
            - passphraseSecretRef
            type: object
            x-kubernetes-validations:
            - message: source.objects needs a serviceAccountName that may list the objects
              rule: "!has(self.source) || !has(self.source.objects) || has(self.serviceAccountName)"
          status:
            default: {}
            description: The state of the schedule when the operator last observed it.
            nullable: true
            properties:
              claims:
                description: The PVCs that spec.source.claimSelector selects.
                items:
                  properties:
                    name:
                      default: ""
                      description: The name of the PVC.
                      type: string
                    schedule:
                      default: ""
                      description: The name of the child schedule that backs it up.
                      type: string
                  type: object
                type: array
              conditions:
                description: |-
                  The conditions SchedulingActive, Ready, Reconciling and Stalled.
                  A schedule that has a source also has BackedUp, ArchivesHeld and ArchivesVanished, and one with drills has Restorable.
                  While its repository is deleted, it has DestinationDeleted.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentBackups:
                description: The most recent runs, up to 50, oldest first.
                items:
                  properties:
                    archive:
                      description: The name of the archive that the run created.
                      nullable: true
                      type: string
                    compressedBytes:
                      description: The size of those files after compression, in bytes.
                      format: int64
                      nullable: true
                      type: integer
                    deduplicatedBytes:
                      description: How many bytes the archive added to the repository, after deduplication.
                      format: int64
                      nullable: true
                      type: integer
                    finishTime:
                      description: When the run's Job finished.
                      nullable: true
                      type: string
                    job:
                      default: ""
                      description: The name of the run's Job.
                      type: string
                    message:
                      description: Why the run failed or what it is waiting for, or other details about it.
                      type: string
                    originalBytes:
                      description: The total size of the files in the archive, in bytes.
                      format: int64
                      nullable: true
                      type: integer
                    phase:
                      default: Running
                      description: Running, Completed or Failed.
                      type: string
                    removed:
                      description: >-
                        The archives that retention removed after this run. Only the newest 20 are
                        listed.
                      items:
                        type: string
                      type: array
                    scheduledTime:
                      default: "1970-01-01T00:00:00Z"
                      description: When the run was due or was requested.
                      type: string
                    startTime:
                      description: When the run's Job started.
                      nullable: true
                      type: string
                  type: object
                type: array
              destinationEmpty:
                description: True if the repository is not initialised, because `borg init` has not run yet.
                nullable: true
                type: boolean
              hasAccess:
                default: false
                description: Whether the repository accepts this schedule's SSH key.
                type: boolean
              heldArchives:
                description: |-
                  Held archives, which retention does not remove yet because the archive after them was much smaller or of another source.
                  Only the newest 5 are listed.
                items:
                  properties:
                    archive:
                      default: ""
                      description: The archive's name.
                      type: string
                    reason:
                      default: SourceShrank
                      description: SourceShrank, or SourceChanged if the next archive is of another PVC.
                      type: string
                    until:
                      default: "1970-01-01T00:00:00Z"
                      description: When the hold ends, and retention may remove the archive.
                      type: string
                  type: object
                type: array
              heldArchivesTime:
                description: >-
                  When heldArchives was last read from the repository, by a run or by `kubectl
                  borg schedule prune`.
                nullable: true
                type: string
              image:
                description: The container image that this schedule's runs and restores use.
                nullable: true
                type: string
              lastBackup:
                description: "The archive of the last run that succeeded: what it is of, and where it is."
                nullable: true
                properties:
                  archive:
                    default: ""
                    description: The archive's name.
                    type: string
                  claimName:
                    description: The name of the PVC that the archive is of. A dump has none.
                    nullable: true
                    type: string
                  claimUid:
                    description: The uid of that PVC.
                    nullable: true
                    type: string
                  doubt:
                    description: What has happened since that may have taken the archive away.
                    nullable: true
                    type: string
                  finishTime:
                    default: "1970-01-01T00:00:00Z"
                    description: When the run finished.
                    type: string
                  firstArchive:
                    default: ""
                    description: >-
                      The first archive in an unbroken row of this source and this repository. A
                      drill of an earlier one does not count.
                    type: string
                  hasObjects:
                    description: True if the archive is of the namespace's objects.
                    type: boolean
                  repository:
                    default: ""
                    description: The repository's URL and Borg's ID of it, separated by a space.
                    type: string
                  startTime:
                    default: "1970-01-01T00:00:00Z"
                    description: When the run got its turn at the repository.
                    type: string
                  volumeName:
                    description: The PersistentVolume that held the repository.
                    nullable: true
                    type: string
                type: object
              lastDrill:
                description: The last drill that has ended.
                nullable: true
                properties:
                  archive:
                    description: The archive that the drill restored.
                    nullable: true
                    type: string
                  finishTime:
                    default: "1970-01-01T00:00:00Z"
                    description: When the drill ended.
                    type: string
                  job:
                    default: ""
                    description: The name of the drill's Job.
                    type: string
                  message:
                    default: ""
                    description: What the drill has proven, or why it failed.
                    type: string
                  passed:
                    default: false
                    description: >-
                      Whether the archive was read completely, and passed the check container if
                      there is one.
                    type: boolean
                type: object
              lastPassedArchive:
                description: >-
                  The last archive that has passed a drill. Retention spares it while Restorable
                  is false.
                nullable: true
                type: string
              lastSuccess:
                description: |-
                  When a run last finished with a complete archive. With a selector, the oldest such time among its PVCs.
                  It is absent unless that archive is of the present source, and still in the present repository.
                nullable: true
                type: string
              nextRun:
                description: When the next run is due. A time in the past means that the run was missed.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The metadata.generation that this status describes, or -1 if the operator has
                  not seen the object yet.
                format: int64
                nullable: true
                type: integer
              passphraseChosenElsewhere:
                description: >-
                  True while the repository is empty, this schedule has no passphrase, and
                  another schedule of it names another Secret.
                type: boolean
              passphraseCopy:
                description: >-
                  The Secret in which the operator keeps a copy of the generated passphrase, as
                  NAMESPACE/NAME.
                nullable: true
                type: string
              vanishedArchives:
                description: >-
                  Archives that the schedule had kept, and that something else has deleted. Only
                  the newest 20 are listed.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: BorgBackupSchedule
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 52 characters and must not contain a dot
          rule: size(self.metadata.name) <= 52 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
