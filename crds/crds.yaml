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
    name: v1
    schema:
      openAPIV3Schema:
        description: A volume, and an ssh server that allows only `borg serve` on it.
        properties:
          spec:
            description: The size, keys and placement of a repository.
            properties:
              allowedNamespaces:
                description: >-
                  The namespaces whose schedules and restores may use it, besides its own. Their
                  keys are append-only.
                items:
                  type: string
                type: array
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
                description: Settings for the server's pod. A change restarts it once no client is connected.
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
                      The container's requests and limits. By default it requests 10m of CPU and 64Mi
                      of memory, and has no limits.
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
                    description: >-
                      Laid over the default, which runs as user and group 1000, or as those that
                      OpenShift assigns.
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
                description: >-
                  The size of the volume, from 128Mi to 1Ei, which is also the quota. It can grow
                  but not shrink.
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
                  Ready, Reconciling, Stalled, KeysValid, Resizing, Full, Stale and Verified, and
                  with spec.service Exposed.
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
              repositoryId:
                description: Borg's id of the repository, from `borg init` on.
                nullable: true
                type: string
              schedules:
                description: The schedules whose keys the server accepts.
                items:
                  properties:
                    access:
                      description: Full in the repository's own namespace, and AppendOnly from any other.
                      enum:
                      - AppendOnly
                      - Full
                      type: string
                    key:
                      description: Its public key.
                      type: string
                    schedule:
                      description: The schedule, as NAMESPACE/NAME.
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
                description: Pending, Ready, Stalled, Paused, Deleted, Purging or Orphaned.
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
                description: |-
                  The space that the repository takes, updated when it moves by a hundredth of `storage` or by a write.
                  Like all that only the server knows, it is absent while the operator cannot reach that.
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
        description: Backs a claim or a dump up to a BorgBackupRepository.
        properties:
          spec:
            description: What is backed up, where to, when, and for how long it is kept.
            properties:
              cache:
                description: The claim that keeps borg's cache between runs.
                nullable: true
                properties:
                  storage:
                    description: "Its size: 2Gi by default. It counts only when the claim is created."
                    nullable: true
                    pattern: ^[1-9][0-9]{0,5}[MGT]i?$
                    type: string
                  storageClassName:
                    description: >-
                      Its class, if not the cluster's default. It counts only when the claim is
                      created.
                    nullable: true
                    type: string
                type: object
              deadline:
                description: "How long a run may take, with its waiting and its retries: 12h by default, or Never."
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
              destination:
                description: >-
                  The BorgBackupRepository. One in another namespace must list this one in
                  allowedNamespaces.
                properties:
                  name:
                    description: The repository's name.
                    maxLength: 63
                    pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Its namespace, if not the schedule's.
                    maxLength: 63
                    nullable: true
                    pattern: ^[-a-z0-9]+$
                    type: string
                required:
                - name
                type: object
              keep:
                description: "How many of the latest archives are kept: 20 by default, and at least 1."
                format: int32
                nullable: true
                type: integer
                x-kubernetes-validations:
                - message: must be 1 or more; to keep every archive, give a large number
                  rule: self >= 1
              passphraseSecretRef:
                description: The repository's passphrase. The Secret is never changed or deleted.
                properties:
                  key:
                    description: The entry in it. The default is passphrase.
                    nullable: true
                    type: string
                  name:
                    description: A Secret in this namespace.
                    maxLength: 253
                    pattern: ^[a-z0-9][-.a-z0-9]*$
                    type: string
                required:
                - name
                type: object
              pod:
                description: >-
                  Settings for the pods of its runs. An fsGroup becomes a supplemental group, so
                  that the source is not changed.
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
                      The container's requests and limits. By default it requests 10m of CPU and 64Mi
                      of memory, and has no limits.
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
                    description: >-
                      Laid over the default, which runs as user and group 1000, or as those that
                      OpenShift assigns.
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
              retention:
                description: >-
                  On top of keep, the last archive of so many periods is kept. They are counted
                  in UTC.
                nullable: true
                properties:
                  daily:
                    description: Days.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  hourly:
                    description: Hours.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  monthly:
                    description: Months.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  weekly:
                    description: Weeks, from Monday on.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  yearly:
                    description: Years.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              retries:
                description: "How often a run that fails is tried again: 2 by default. One that cannot succeed is not."
                format: int32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              schedule:
                description: >-
                  Five cron fields, or @hourly, @daily, @weekly, @monthly or @yearly. Without one
                  it runs once, now.
                nullable: true
                type: string
              source:
                description: >-
                  A claim or a dump. Without one nothing runs, and the schedule only gives
                  restores access.
                nullable: true
                properties:
                  claimName:
                    description: A claim in this namespace, which is mounted read-only.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9][-.a-z0-9]*$
                    type: string
                  dump:
                    description: >-
                      A container, as in a pod, that writes files into /dump. They are archived only
                      if it succeeds.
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
                  excludes:
                    description: >-
                      Borg's patterns for what to leave out, relative to the source's root, such as
                      cache or *.tmp.
                    items:
                      type: string
                    type: array
                  paths:
                    description: >-
                      What to back up, relative to the source's root. The default is all of it. A
                      missing path fails the run.
                    items:
                      type: string
                    type: array
                  volumes:
                    description: Volumes for the dump's volumeMounts, as in a pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-validations:
                - message: give either claimName or dump
                  rule: has(self.claimName) != has(self.dump)
              suspend:
                description: >-
                  Stops the runs by the clock. One that has begun goes on. On resuming, one that
                  was missed begins at once.
                type: boolean
              timeZone:
                description: The zone of the cron line, such as Europe/Berlin. The default is UTC.
                nullable: true
                type: string
            required:
            - destination
            - passphraseSecretRef
            type: object
          status:
            default: {}
            description: The schedule as the operator last saw it.
            nullable: true
            properties:
              conditions:
                description: >-
                  SchedulingActive, Ready, Reconciling and Stalled, and with a source BackedUp
                  and ArchivesHeld.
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
                description: The latest 50 runs at most, oldest first.
                items:
                  properties:
                    archive:
                      description: The archive that it made.
                      nullable: true
                      type: string
                    compressedBytes:
                      description: Their size when compressed.
                      format: int64
                      nullable: true
                      type: integer
                    deduplicatedBytes:
                      description: What the repository has grown by.
                      format: int64
                      nullable: true
                      type: integer
                    finishTime:
                      description: When its Job ended.
                      nullable: true
                      type: string
                    job:
                      default: ""
                      description: The Job that made it.
                      type: string
                    message:
                      description: Why it failed or waits, or what else there is to know.
                      type: string
                    originalBytes:
                      description: The size of the files.
                      format: int64
                      nullable: true
                      type: integer
                    phase:
                      default: Running
                      description: Running, Completed or Failed.
                      type: string
                    removed:
                      description: The archives that retention removed after it, or the latest 20 of them.
                      items:
                        type: string
                      type: array
                    scheduledTime:
                      default: "1970-01-01T00:00:00Z"
                      description: When it was due or asked for.
                      type: string
                    startTime:
                      description: When its Job began.
                      nullable: true
                      type: string
                  type: object
                type: array
              destinationEmpty:
                description: Whether `borg init` is still to run on the destination.
                nullable: true
                type: boolean
              hasAccess:
                default: false
                description: Whether its key is in force on the destination.
                type: boolean
              heldArchives:
                description: >-
                  Archives that retention does not remove yet, because the next one was much
                  smaller. The latest 5 at most.
                items:
                  properties:
                    archive:
                      default: ""
                      description: The archive's name.
                      type: string
                    until:
                      default: "1970-01-01T00:00:00Z"
                      description: When the hold ends.
                      type: string
                  type: object
                type: array
              heldArchivesTime:
                description: When a run or a prune last read heldArchives from the repository.
                nullable: true
                type: string
              image:
                description: The image that its runs and restores use.
                nullable: true
                type: string
              lastSuccess:
                description: When a run last completed with a whole archive.
                nullable: true
                type: string
              nextRun:
                description: When the next run is due. A time in the past means that it has been missed.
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
              passphraseCopy:
                description: >-
                  The Secret in which the operator keeps a copy of the generated passphrase, as
                  NAMESPACE/NAME.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: BorgBackupSchedule
        type: object
        x-kubernetes-validations:
        - message: the name must have at most 52 characters, and no dot
          rule: size(self.metadata.name) <= 52 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
