apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: leakedsubnets.ovnleak.example.com
spec:
  group: ovnleak.example.com
  scope: Cluster
  names: {kind: LeakedSubnet, listKind: LeakedSubnetList, plural: leakedsubnets, singular: leakedsubnet}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Wanted, type: string, jsonPath: .spec.cidr}
        - {name: Leaked, type: string, jsonPath: .status.cidr}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
      schema:
        openAPIV3Schema:
          description: Asks for one OVN subnet to be reachable from the BGP fabric.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [cidr, switch, router]
              properties:
                cidr: {type: string, description: The subnet's prefix.}
                switch: {type: string, description: The name of its logical switch.}
                router: {type: string, description: The tenant router that carries its traffic.}
                gateways:
                  description: That router's addresses on the provider network.
                  type: array
                  items: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                cidr: {type: string, description: The prefix that is leaked. After a refusal it can differ from the spec's.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, lastTransitionTime, reason, message]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                      reason: {type: string}
                      message: {type: string}
