# Generated from packages/model by `npm run crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: claims.muster.dev
spec:
  group: muster.dev
  scope: Namespaced
  names:
    kind: Claim
    plural: claims
    singular: claim
    shortNames:
      - mclaim
    categories:
      - muster
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Pool
          type: string
          jsonPath: .spec.pool
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Ready
          type: integer
          jsonPath: .status.ready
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
                - pool
              properties:
                pool:
                  description: In the same namespace. Changing it to "" gives back every pod
                  x-kubernetes-int-or-string: true
                replicas:
                  type: integer
                  minimum: 0
                  maximum: 10000
                release:
                  description: Pods to give back. They are not replaced, and the list only grows
                  type: array
                  maxItems: 10000
                  items:
                    type: string
                    maxLength: 128
                env:
                  description: Reaches a `preload` pod through $MUSTER_ASSIGNMENT
                  type: object
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                expireTime:
                  description: When the claim is deleted
                  type: string
                  format: date-time
            status:
              type: object
              properties:
                phase:
                  description: "`Blocked` needs a person: its pool is missing, frozen or too small ever to fill it"
                  type: string
                reason:
                  description: Why it waits; empty when it does not
                  type: string
                ready:
                  type: integer
                pods:
                  description: Those it holds and has not given back, in the order granted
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
                released:
                  description: Pods whose recycling has finished
                  type: array
                  items:
                    type: string
                losses:
                  description: The last 10 pods that had to be replaced
                  type: array
                  items:
                    type: object
                    properties:
                      at:
                        type: string
                      pod:
                        type: string
                      reason:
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
              default:
                observedGeneration: 0
          x-kubernetes-validations:
            - rule: "!has(oldSelf.status) || self.spec.pool == oldSelf.spec.pool || self.spec.pool == '' || !has(oldSelf.status.pods) || size(oldSelf.status.pods) == 0 || has(oldSelf.status.conditions) && oldSelf.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False')"
              message: cannot change while the claim holds pods of its pool
              fieldPath: .spec.pool
              reason: FieldValueForbidden
