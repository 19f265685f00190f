# What pod mode needs, beside the two roles. docs/containers.md explains it.
apiVersion: v1
kind: Namespace
metadata:
  name: autopilot
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: autopilot-read, namespace: autopilot}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: autopilot-apply, namespace: autopilot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: autopilot-pods-read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autopilot-read}
subjects:
  - {kind: ServiceAccount, name: autopilot-read, namespace: autopilot}
  - {kind: ServiceAccount, name: autopilot-apply, namespace: autopilot}
---
# To confine changes, replace this with a RoleBinding in each namespace that opts in.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: autopilot-pods-apply}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autopilot-apply}
subjects:
  - {kind: ServiceAccount, name: autopilot-apply, namespace: autopilot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: autopilot-pods-lease, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: autopilot-lease}
subjects:
  - {kind: ServiceAccount, name: autopilot-apply, namespace: autopilot}
---
# Whoever may create pods here can act as both service accounts, and read this namespace's Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: autopilot-launch, namespace: autopilot}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: autopilot-launch, namespace: autopilot}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: autopilot-launch}
subjects:
  # Name the service account of your Airflow's workers here. With LocalExecutor it is the scheduler's.
  - {kind: ServiceAccount, name: airflow-worker, namespace: airflow}
