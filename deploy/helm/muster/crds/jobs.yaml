# Generated from packages/model by `npm run crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: Job
    plural: jobs
    singular: job
    shortNames:
      - mjob
    categories:
      - muster
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Attempt
          type: integer
          jsonPath: .status.attempt
        - name: Retries
          type: integer
          jsonPath: .status.retriesLeft
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Reason
          type: string
          jsonPath: .status.reason
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            spec:
              type: object
              required:
                - template
              properties:
                replicas:
                  type: integer
                  minimum: 1
                  maximum: 10000
                  default: 1
                priority:
                  type: integer
                  minimum: -2147483648
                  maximum: 2147483647
                spares:
                  description: Pods kept ready on other hosts to take over a rank
                  type: integer
                  minimum: 0
                  maximum: 10000
                completion:
                  description: The job has succeeded when every rank has, or when rank 0 has
                  type: string
                  enum:
                    - all
                    - leader
                template:
                  type: object
                  properties:
                    command:
                      description: Required without an image. With one, the default is the image's own
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: Runs on Kubernetes, or on a process host that has Podman or Docker
                      type: string
                      maxLength: 512
                    mounts:
                      description: The host's folders that the container sees
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required:
                          - hostPath
                        properties:
                          hostPath:
                            description: Within a folder that the host's agent names with --allow-mount
                            type: string
                            maxLength: 1024
                          mountPath:
                            description: Where it appears in the container. Defaults to hostPath
                            type: string
                            maxLength: 1024
                          readOnly:
                            type: boolean
                    podTemplate:
                      description: Anything else that a Kubernetes pod can say
                      type: object
                      properties:
                        metadata:
                          type: object
                          properties:
                            labels:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                            annotations:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                        spec:
                          type: object
                          properties:
                            containers:
                              description: The first is the pod's program, and holds its chips
                              type: array
                              items:
                                type: object
                                properties:
                                  name:
                                    type: string
                                  image:
                                    type: string
                                  command:
                                    type: array
                                    items:
                                      x-kubernetes-preserve-unknown-fields: true
                                  args:
                                    type: array
                                    items:
                                      x-kubernetes-preserve-unknown-fields: true
                                  env:
                                    type: array
                                    items:
                                      type: object
                                      required:
                                        - name
                                      properties:
                                        name:
                                          type: string
                                      x-kubernetes-preserve-unknown-fields: true
                                  volumeMounts:
                                    type: array
                                    items:
                                      type: object
                                      required:
                                        - name
                                      properties:
                                        name:
                                          type: string
                                      x-kubernetes-preserve-unknown-fields: true
                                  resources:
                                    type: object
                                    properties:
                                      requests:
                                        type: object
                                        additionalProperties:
                                          x-kubernetes-preserve-unknown-fields: true
                                      limits:
                                        type: object
                                        additionalProperties:
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                            initContainers:
                              type: array
                              items:
                                type: object
                                properties:
                                  restartPolicy:
                                    type: string
                                  resources:
                                    type: object
                                    properties:
                                      requests:
                                        type: object
                                        additionalProperties:
                                          x-kubernetes-preserve-unknown-fields: true
                                      limits:
                                        type: object
                                        additionalProperties:
                                          x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                            resources:
                              type: object
                              properties:
                                requests:
                                  type: object
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                                limits:
                                  type: object
                                  additionalProperties:
                                    x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            overhead:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                            volumes:
                              type: array
                              items:
                                type: object
                                required:
                                  - name
                                properties:
                                  name:
                                    type: string
                                  persistentVolumeClaim:
                                    type: object
                                    required:
                                      - claimName
                                    properties:
                                      claimName:
                                        type: string
                                    x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-preserve-unknown-fields: true
                            tolerations:
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                    enum:
                                      - Equal
                                      - Exists
                                  value:
                                    x-kubernetes-preserve-unknown-fields: true
                                  effect:
                                    type: string
                                x-kubernetes-preserve-unknown-fields: true
                            nodeSelector:
                              type: object
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                            affinity:
                              type: object
                              properties:
                                nodeAffinity:
                                  type: object
                                  properties:
                                    requiredDuringSchedulingIgnoredDuringExecution:
                                      type: object
                                      required:
                                        - nodeSelectorTerms
                                      properties:
                                        nodeSelectorTerms:
                                          type: array
                                          items:
                                            type: object
                                            properties:
                                              matchExpressions:
                                                type: array
                                                items:
                                                  type: object
                                                  required:
                                                    - key
                                                    - operator
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                      enum:
                                                        - In
                                                        - NotIn
                                                        - Exists
                                                        - DoesNotExist
                                                        - Gt
                                                        - Lt
                                                    values:
                                                      type: array
                                                      items:
                                                        x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-preserve-unknown-fields: true
                                              matchFields:
                                                type: array
                                                items:
                                                  type: object
                                                  required:
                                                    - key
                                                    - operator
                                                  properties:
                                                    key:
                                                      type: string
                                                    operator:
                                                      type: string
                                                      enum:
                                                        - In
                                                        - NotIn
                                                        - Exists
                                                        - DoesNotExist
                                                        - Gt
                                                        - Lt
                                                    values:
                                                      type: array
                                                      items:
                                                        x-kubernetes-preserve-unknown-fields: true
                                                  x-kubernetes-preserve-unknown-fields: true
                                            x-kubernetes-preserve-unknown-fields: true
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-preserve-unknown-fields: true
                            hostNetwork:
                              description: Defaults to true
                              type: boolean
                            priorityClassName:
                              type: string
                            schedulerName:
                              description: Defaults to Volcano where it runs
                              type: string
                            nodeName:
                              x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-preserve-unknown-fields: true
                    env:
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    secretEnv:
                      description: "Variables whose values are secrets of the pod's namespace, such as {HF_TOKEN: hf-token}"
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    upload:
                      description: The hash that `muster upload` printed. Each pod runs in its own copy
                      type: string
                    setup:
                      description: A shell script that runs first; what it exports reaches the command
                      type: string
                    workingDir:
                      type: string
                    user:
                      description: The Unix user to run as. Defaults to the agent's --pod-user
                      type: string
                    readiness:
                      description: Without one, a pod is ready once its command has started
                      type: object
                      properties:
                        exec:
                          description: Ready while this command exits 0
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        tcp:
                          description: Ready while this port accepts connections
                          type: object
                          properties:
                            port:
                              description: Defaults to the pod's own port, $MUSTER_PORT
                              type: integer
                              minimum: 1
                              maximum: 65535
                        http:
                          description: Ready while a GET answers 200 to 399
                          type: object
                          properties:
                            port:
                              description: Defaults to the pod's own port, $MUSTER_PORT
                              type: integer
                              minimum: 1
                              maximum: 65535
                            path:
                              type: string
                        periodSeconds:
                          type: number
                          minimum: 0.05
                          maximum: 3600
                        timeoutSeconds:
                          type: number
                          minimum: 0.05
                          maximum: 3600
                    progress:
                      description: A pod that stops changing this file has hung
                      type: object
                      required:
                        - timeoutSeconds
                      properties:
                        file:
                          description: Absolute, or within the working folder. The default is the pod's own. Given as $MUSTER_PROGRESS_FILE
                          type: string
                        timeoutSeconds:
                          description: The longest time between two changes to the file
                          type: number
                          minimum: 0.1
                          maximum: 604800
                        startSeconds:
                          description: The longest time until the first change; unlimited by default
                          type: number
                          minimum: 0.1
                          maximum: 604800
                    preload:
                      description: The command starts before it is needed, and reads $MUSTER_ASSIGNMENT to wait until it is
                      type: boolean
                    ports:
                      description: Names of ports to give each pod besides its own, as $MUSTER_PORT_NAME
                      type: array
                      maxItems: 8
                      items:
                        type: string
                    chips:
                      type: number
                      minimum: 0
                      maximum: 256
                    processes:
                      description: With perChip, the command runs once for each chip, and RANK and WORLD_SIZE count those processes
                      type: string
                      enum:
                        - perPod
                        - perChip
                    rankTable:
                      description: Whether $RANK_TABLE_FILE names HCCL's rank table too
                      type: boolean
                    chipModels:
                      type: array
                      maxItems: 64
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                    cpu:
                      x-kubernetes-preserve-unknown-fields: true
                    memory:
                      x-kubernetes-preserve-unknown-fields: true
                    hostSelector:
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    slice:
                      description: A type of slice, such as v5litepod-16. A job takes one whole
                      type: string
                      maxLength: 64
                topology:
                  description: Keeps the ranks within one rack, super-pod or other domain
                  type: object
                  required:
                    - domain
                  properties:
                    domain:
                      description: A host label, such as rack. Hosts with the same value form one domain
                      type: string
                    required:
                      description: If false, the gang spreads when no domain has room for it
                      type: boolean
                    blockReplicas:
                      description: Only each run of this many ranks has to share a domain; by default all do
                      type: integer
                      minimum: 1
                      maximum: 10000
                    prefer:
                      description: Which of the domains with room to take
                      type: string
                      enum:
                        - tightest
                        - idlest
                    spareHosts:
                      description: Domains that keep this many hosts free go first; by default the job's spares, or 2 in a super-pod
                      type: integer
                      minimum: 0
                readyTimeoutSeconds:
                  description: A gang that holds chips and is not ready after this long goes back to the queue; 0 for never
                  type: number
                  minimum: 0
                  maximum: 1000000000
                recovery:
                  type: object
                  properties:
                    restart:
                      type: string
                      enum:
                        - job
                        - pod
                        - never
                    widen:
                      description: "Whether `restart: pod` may go on to restart the whole job"
                      type: boolean
                    mode:
                      type: string
                      enum:
                        - grace
                        - force
                    signal:
                      description: What a graceful stop sends
                      type: string
                      enum:
                        - SIGTERM
                        - SIGINT
                        - SIGHUP
                        - SIGQUIT
                        - SIGUSR1
                        - SIGUSR2
                    graceSeconds:
                      type: number
                      minimum: 0
                      maximum: 3600
                    retries:
                      type: integer
                      minimum: 0
                      maximum: 100
                    resetAfterSeconds:
                      description: This much healthy running refills `retries`; 0 for never
                      type: number
                      minimum: 0
                      maximum: 1000000000
                    failOn:
                      description: Exit codes that fail the job, whatever retries it has left
                      type: array
                      maxItems: 255
                      items:
                        type: integer
                        minimum: 1
                        maximum: 255
                    onSubHealth:
                      type: string
                      enum:
                        - ignore
                        - graceExit
                        - forceExit
                        - hotSwitch
                    onDisconnect:
                      description: What becomes of a pod whose host is cut off, so that it never runs beside its replacement
                      type: string
                      enum:
                        - freeze
                        - keep
                        - stop
            status:
              type: object
              properties:
                phase:
                  type: string
                reason:
                  type: string
                foreign:
                  description: Only for someone else's gang, which Muster protects and which cannot be edited here
                  type: object
                  properties:
                    owner:
                      type: object
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        uid:
                          type: string
                    controlled:
                      description: Whether it is known through its owner, and not through a PodGroup
                      type: boolean
                    annotates:
                      description: Whether its faulty pods are annotated instead of deleted
                      type: boolean
                    chips:
                      description: In all, if its pods ask for different numbers
                      type: integer
                    unprotected:
                      description: Why it is left alone
                      type: string
                attempt:
                  description: 0 until the job is first placed; each recovery adds 1
                  type: integer
                retriesLeft:
                  type: integer
                incidents:
                  description: How many the job has had, including those no longer kept
                  type: integer
                victims:
                  description: The jobs that its latest attempt preempted; those of other namespaces are not named
                  type: array
                  items:
                    type: string
                pods:
                  description: By rank; a rank between pods is left out
                  type: array
                  items:
                    type: object
                    properties:
                      phase:
                        type: string
                      reason:
                        type: string
                      ready:
                        type: boolean
                      rank:
                        type: integer
                      attempt:
                        description: 0, as is the rank, for a pod of a pool
                        type: integer
                      host:
                        type: string
                      address:
                        type: string
                      port:
                        type: integer
                      ports:
                        description: "By name: `main`, which is `port`, and those of the template"
                        type: object
                        additionalProperties:
                          type: integer
                      chips:
                        type: array
                        items:
                          type: integer
                      simulated:
                        description: Whether the chips are simulated
                        type: boolean
                      exitCode:
                        type: integer
                      holdsName:
                        description: Set on an abandoned pod that a new job of the name still waits for
                        type: boolean
                      name:
                        type: string
                spares:
                  description: Each is `Waiting` once it is warm
                  type: array
                  items:
                    type: object
                    properties:
                      phase:
                        type: string
                      reason:
                        type: string
                      ready:
                        type: boolean
                      rank:
                        type: integer
                      attempt:
                        description: 0, as is the rank, for a pod of a pool
                        type: integer
                      host:
                        type: string
                      address:
                        type: string
                      port:
                        type: integer
                      ports:
                        description: "By name: `main`, which is `port`, and those of the template"
                        type: object
                        additionalProperties:
                          type: integer
                      chips:
                        type: array
                        items:
                          type: integer
                      simulated:
                        description: Whether the chips are simulated
                        type: boolean
                      exitCode:
                        type: integer
                      holdsName:
                        description: Set on an abandoned pod that a new job of the name still waits for
                        type: boolean
                      name:
                        type: string
                successors:
                  description: With `preload`, one beside each rank
                  type: object
                  properties:
                    total:
                      type: integer
                    waiting:
                      type: integer
                sparesReason:
                  description: Why spares or successors are missing; empty when none is
                  type: string
                lastSpareFailure:
                  type: object
                  properties:
                    at:
                      type: string
                    pod:
                      type: string
                    message:
                      type: string
                    logTail:
                      type: string
                observedGeneration:
                  description: The object's generation that this describes
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                  maxItems: 16
                replicas:
                  description: Its instances, or else its pods
                  type: integer
                selector:
                  description: Selects one pod for each of those
                  type: string
              default:
                observedGeneration: 0
          x-kubernetes-validations:
            - rule: "!has(oldSelf.status) || !(has(oldSelf.status.attempt) && oldSelf.status.attempt > 0) || self.spec.replicas == oldSelf.spec.replicas || has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False')"
              message: cannot change once the job has been placed; delete the job first, or use another name
              fieldPath: .spec.replicas
              reason: FieldValueForbidden
            - rule: "!has(oldSelf.status) || !(has(oldSelf.status.attempt) && oldSelf.status.attempt > 0) || self.spec.template == oldSelf.spec.template || has(oldSelf.status.reason) && oldSelf.status.reason.startsWith('not admitted') || has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False')"
              message: cannot change once the job has been placed; delete the job first, or use another name
              fieldPath: .spec.template
              reason: FieldValueForbidden
            - rule: "!has(oldSelf.status) || !(has(oldSelf.status.attempt) && oldSelf.status.attempt > 0) || (has(self.spec.topology) ? has(oldSelf.spec.topology) && self.spec.topology == oldSelf.spec.topology : !has(oldSelf.spec.topology)) || has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False')"
              message: cannot change once the job has been placed; delete the job first, or use another name
              fieldPath: .spec.topology
              reason: FieldValueForbidden
            - rule: "!has(oldSelf.status) || !(has(oldSelf.status.attempt) && oldSelf.status.attempt > 0) || ((has(self.spec.recovery) && has(self.spec.recovery.signal) ? self.spec.recovery.signal : 'SIGTERM')) == ((has(oldSelf.spec.recovery) && has(oldSelf.spec.recovery.signal) ? oldSelf.spec.recovery.signal : 'SIGTERM')) || has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False')"
              message: cannot change once the job has been placed; delete the job first, or use another name
              fieldPath: .spec.recovery.signal
              reason: FieldValueForbidden
            - rule: "!has(oldSelf.status) || !(has(oldSelf.status.attempt) && oldSelf.status.attempt > 0) || ((has(self.spec.recovery) && has(self.spec.recovery.onDisconnect) ? self.spec.recovery.onDisconnect : 'freeze') == 'stop') == ((has(oldSelf.spec.recovery) && has(oldSelf.spec.recovery.onDisconnect) ? oldSelf.spec.recovery.onDisconnect : 'freeze') == 'stop') || has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False')"
              message: cannot change once the job has been placed; delete the job first, or use another name
              fieldPath: .spec.recovery.onDisconnect
              reason: FieldValueForbidden
