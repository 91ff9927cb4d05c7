apiVersion: v1
kind: Namespace
metadata: {name: ovnleak}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ovnleak-controller, namespace: ovnleak}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ovnleak-controller}
rules:
  - {apiGroups: [ovnleak.example.com], resources: [leakedsubnets], verbs: [get, list, watch, update]}
  - {apiGroups: [ovnleak.example.com], resources: [leakedsubnets/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ovnleak-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ovnleak-controller}
subjects:
  - {kind: ServiceAccount, name: ovnleak-controller, namespace: ovnleak}
---
# Leader election.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ovnleak-controller, namespace: ovnleak}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ovnleak-controller, namespace: ovnleak}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ovnleak-controller}
subjects:
  - {kind: ServiceAccount, name: ovnleak-controller, namespace: ovnleak}
