apiVersion: v1
kind: ServiceAccount
metadata:
  name: coredns
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: coredns
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: view
subjects:
  - kind: ServiceAccount
    name: coredns
    namespace: kube-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: coredns
  namespace: kube-system
data:
  # There is no upstream to forward to, so other names are refused.
  Corefile: |
    cluster.local:1053 {
        kubernetes
        ready
        errors
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coredns
  namespace: kube-system
spec:
  selector:
    matchLabels:
      k8s-app: kube-dns
  template:
    metadata:
      labels:
        k8s-app: kube-dns
    spec:
      serviceAccountName: coredns
      containers:
        - name: coredns
          image: {{json .Image}}
          workingDir: /etc/coredns
          # Without a request it gets almost no CPU on a busy machine, and a late probe would cut off its callers.
          resources:
            requests: {cpu: 100m}
          readinessProbe:
            timeoutSeconds: 10
            httpGet:
              path: /ready
              port: 8181
            periodSeconds: 1
          volumeMounts:
            - name: corefile
              mountPath: /etc/coredns
      volumes:
        - name: corefile
          configMap:
            name: coredns
---
apiVersion: v1
kind: Service
metadata:
  name: kube-dns
  namespace: kube-system
spec:
  clusterIP: {{json .IP}}
  selector:
    k8s-app: kube-dns
  ports:
    - {name: udp, protocol: UDP, port: 53, targetPort: 1053}
    - {name: tcp, protocol: TCP, port: 53, targetPort: 1053}
