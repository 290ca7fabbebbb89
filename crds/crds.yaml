# Generated from crds/src by `BLESS=1 cargo test`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
    name: v1
    schema:
      openAPIV3Schema:
        description: A volume, and an ssh server that allows only `borg serve` on it.
        properties:
          spec:
            description: The size, keys and placement of a repository.
            properties:
              authorizedKeys:
                description: >-
                  SSH public keys with full access, one an entry. A bad one is left out and named
                  in the KeysValid condition.
                items:
                  maxLength: 16384
                  type: string
                maxItems: 250
                type: array
              claimPolicy:
                description: >-
                  Create (the default) makes a new claim. Existing waits for a claim of the same
                  name and takes it over.
                enum:
                - Create
                - Existing
                - null
                nullable: true
                type: string
              deletion:
                description: What happens when this resource is deleted.
                nullable: true
                properties:
                  gracePeriod:
                    description: "How long the data is kept after the deletion or a later write: 30d by default, or Never to purge only by hand."
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be Never or a duration above zero in s, h, d or w, such as 30d; m is
                        refused because borg reads it as months
                      rule: >-
                        self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                        self.matches('[1-9]'))
                  resource:
                    description: |-
                      Hold keeps this resource as Terminating until the purge. Remove lets it go at once.
                      The default is Hold, but Remove under Argo CD, Flux or Helm.
                    enum:
                    - Hold
                    - Remove
                    - null
                    nullable: true
                    type: string
                type: object
              image:
                description: The server's image, which must hold borg-server. The operator has a default.
                nullable: true
                type: string
              pod:
                description: Settings for the server's pod. A change restarts it.
                nullable: true
                properties:
                  affinity:
                    description: As in a pod.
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
                    description: As in a pod.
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
                    description: More labels for the pod. The operator's own take precedence.
                    nullable: true
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As in a pod.
                    nullable: true
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    nullable: true
                    type: string
                  resources:
                    description: >-
                      The server container's requests and limits. By default it requests 10m of CPU
                      and 64Mi of memory.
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
                    description: Laid over the default, which runs as user and group 1000.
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
                    description: As in a pod.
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
                description: >-
                  Keys that are append-only or expire. A key that is listed twice gets the
                  narrower access and the earlier expiry.
                items:
                  properties:
                    access:
                      description: "Full (the default), or AppendOnly: whatever the key deletes stays on the volume and can be rolled back."
                      enum:
                      - AppendOnly
                      - Full
                      - null
                      nullable: true
                      type: string
                    expires:
                      description: >-
                        When the key stops working and its sessions end, as in 2027-06-01T00:00:00Z. A
                        bare date means its start in UTC.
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
                  - message: a restricted key needs access or expires
                    rule: has(self.access) || has(self.expires)
                maxItems: 250
                type: array
              service:
                description: A second Service, for clients outside the cluster.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Service.
                    nullable: true
                    type: object
                  externalHost:
                    description: >-
                      The name or address that clients are told to use, if not the load balancer's or
                      the node's.
                    maxLength: 253
                    nullable: true
                    pattern: ^[A-Za-z0-9:][-A-Za-z0-9.:]*$
                    type: string
                  externalPort:
                    description: >-
                      The load balancer's port. The default is 2222, since port 22 can be the nodes'
                      own ssh.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  loadBalancerSourceRanges:
                    description: The networks that the load balancer admits, such as 192.0.2.0/24.
                    items:
                      type: string
                    nullable: true
                    type: array
                  nodePort:
                    description: The port on every node, if Kubernetes is not to choose it.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  type:
                    description: LoadBalancer or NodePort. With ClusterIP there is no second Service.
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
                    a NodePort cannot enforce loadBalancerSourceRanges; use a LoadBalancer or a
                    firewall
                  rule: >-
                    self.type != 'NodePort' || !has(self.loadBalancerSourceRanges) ||
                    size(self.loadBalancerSourceRanges) == 0
              staleAfter:
                description: >-
                  How long the repository may go without a client's write before the Stale
                  condition is true, such as 36h.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be Never or a duration above zero in s, h, d or w, such as 30d; m is
                    refused because borg reads it as months
                  rule: >-
                    self == 'Never' || (self.matches('^([0-9]{1,5}[wdhs])+$') &&
                    self.matches('[1-9]'))
              storage:
                description: The size of the volume, from 128Mi up. It can grow but not shrink.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a size from 128Mi to 1Ei, such as 100Gi or 1.5Ti
                  rule: >-
                    self.matches('^[0-9]+([.][0-9]+)?([KMGTPE]i|[kMGTPE])?$') &&
                    quantity(self).compareTo(quantity('128Mi')) >= 0 && quantity(self).compareTo(quantity('1Ei')) <= 0
              storageClassName:
                description: >-
                  The class of the volume, if not the cluster's default. It counts only when the
                  claim is created.
                nullable: true
                type: string
            required:
            - storage
            type: object
            x-kubernetes-validations:
            - message: a repository has at most 250 keys
              rule: "(has(self.authorizedKeys) ? self.authorizedKeys.size() : 0) + (has(self.restrictedKeys) ? self.restrictedKeys.size() : 0) <= 250"
            - message: the keys may take 192 KiB together
              rule: "(has(self.authorizedKeys) ? self.authorizedKeys.map(key, size(bytes(key))).sum() : 0) + (has(self.restrictedKeys) ? self.restrictedKeys.map(entry, size(bytes(entry.key))).sum() : 0) <= 196608"
          status:
            default: {}
            description: The repository as the operator last saw it.
            nullable: true
            properties:
              capacity:
                description: The size of the volume, as its claim reports it.
                nullable: true
                type: string
              conditions:
                description: >-
                  Ready, Reconciling, Stalled, KeysValid, Resizing, Full and Stale, and with
                  spec.service Exposed.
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
                description: Where clients outside the cluster connect.
                nullable: true
                properties:
                  host:
                    description: A name or an address.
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
                description: The server's public host key.
                nullable: true
                type: string
              keysDigest:
                description: Identifies the set of keys that the server accepts.
                nullable: true
                type: string
              lastWrite:
                description: >-
                  When a client last created or deleted an archive. Compaction and other upkeep
                  do not count.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: >-
                  The generation that this status describes, or -1 before the operator has seen
                  the resource.
                format: int64
                nullable: true
                type: integer
              purgeAt:
                description: When a deleted repository is purged.
                nullable: true
                type: string
              state:
                description: The conditions and the progress of a deletion in one word, for people.
                nullable: true
                type: string
              url:
                description: The value for BORG_REPO.
                nullable: true
                type: string
              used:
                description: usedBytes and its share of the repository's size, for people.
                nullable: true
                type: string
              usedBytes:
                description: >-
                  The space that the repository takes, updated when it moves by a hundredth of
                  `storage` or by a write.
                format: int64
                nullable: true
                type: integer
              volumeProtection:
                description: "Whether the volume outlives its claim and its namespace: On, Off, or Pending until it is bound."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: BorgBackupRepository
        type: object
        x-kubernetes-validations:
        - message: "the name must suit a Service: at most 63 lower-case letters, digits and hyphens, a letter first"
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
