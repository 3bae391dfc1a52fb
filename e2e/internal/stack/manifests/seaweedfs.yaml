apiVersion: v1
kind: Secret
metadata:
  name: seaweedfs
  namespace: {{json .Namespace}}
stringData:
  AWS_ACCESS_KEY_ID: {{json .AccessKey}}
  AWS_SECRET_ACCESS_KEY: {{json .SecretKey}}
---
apiVersion: v1
kind: Service
metadata:
  name: seaweedfs
  namespace: {{json .Namespace}}
spec:
  selector:
    app: seaweedfs
  ports:
    - {name: s3, port: 8333}
    - {name: filer, port: 8888}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: seaweedfs
  namespace: {{json .Namespace}}
spec:
  selector:
    matchLabels:
      app: seaweedfs
  template:
    metadata:
      labels:
        app: seaweedfs
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 1000
      terminationGracePeriodSeconds: 1
      containers:
        - name: seaweedfs
          image: {{json .Image}}
          command: [weed, server]
          args:
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=0.0.0.0
            - -master.peers=none
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=64
            - -volume.max=64
            - -volume.minFreeSpace=64MiB
            - -s3
            - -s3.port.iceberg=0
          # With these keys set, the S3 port refuses requests that are not signed with them.
          envFrom:
            - secretRef:
                name: seaweedfs
          # Without a request it gets almost no CPU on a busy machine, and a late probe would cut off its callers.
          resources:
            requests: {cpu: 100m}
          readinessProbe:
            timeoutSeconds: 10
            tcpSocket:
              port: 8333
            periodSeconds: 1
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          emptyDir: {}
