# Generated from packages/model by `npm run crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: Pool
    plural: pools
    singular: pool
    shortNames:
      - mpool
    categories:
      - muster
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.capacity.poolMin
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - name: Total
          type: integer
          jsonPath: .status.total
        - name: Allocated
          type: integer
          jsonPath: .status.allocated
        - name: Available
          type: integer
          jsonPath: .status.available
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
                - capacity
              properties:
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
                capacity:
                  type: object
                  required:
                    - bufferMin
                    - bufferMax
                    - poolMin
                    - poolMax
                  properties:
                    bufferMin:
                      description: The fewest idle pods to keep
                      type: integer
                      minimum: 0
                      maximum: 100000
                    bufferMax:
                      type: integer
                      minimum: 0
                      maximum: 100000
                    poolMin:
                      description: The fewest pods, idle or held
                      type: integer
                      minimum: 0
                      maximum: 100000
                    poolMax:
                      description: Wins over the other three
                      type: integer
                      minimum: 0
                      maximum: 100000
                recycle:
                  description: What happens to a pod that is given back
                  type: string
                  enum:
                    - Delete
                    - Restart
                    - Noop
                restart:
                  description: "For `recycle: Restart`"
                  type: object
                  properties:
                    retryIntervalSeconds:
                      type: number
                      minimum: 0.1
                      maximum: 3600
                    maxRetries:
                      type: integer
                      minimum: 1
                      maximum: 100
                scaleStrategy:
                  type: object
                  properties:
                    maxUnavailable:
                      x-kubernetes-preserve-unknown-fields: true
                updateStrategy:
                  type: object
                  properties:
                    maxUnavailable:
                      x-kubernetes-preserve-unknown-fields: true
                graceSeconds:
                  type: number
                  minimum: 0
                  maximum: 3600
            status:
              type: object
              properties:
                total:
                  description: Pods that are not stopping
                  type: integer
                allocated:
                  description: Pods that a claim holds
                  type: integer
                available:
                  description: Pods that a claim could have now
                  type: integer
                updated:
                  description: Pods of the current template
                  type: integer
                revision:
                  type: string
                observedGeneration:
                  description: The object's generation that this describes
                  type: integer
                reason:
                  description: What holds the pool back; empty when nothing does
                  type: string
                lastFailure:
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
