# heapwhy on every node, following every .NET process. Not run on a cluster: see docs/containers.md.
#
#   kubectl create namespace heapwhy
#   kubectl label namespace heapwhy pod-security.kubernetes.io/enforce=privileged
#   kubectl apply --namespace heapwhy --filename deploy/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: heapwhy
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: heapwhy
  template:
    metadata:
      labels:
        app.kubernetes.io/name: heapwhy
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        profiles.grafana.com/memory.scrape: "true"
        profiles.grafana.com/memory.port: "9464"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: heapwhy
          image: heapwhy # yours, built from deploy/Dockerfile
          args:
            - watch
            - --listen=0.0.0.0:9464
            - --dir=/var/lib/heapwhy
            - --max-size=2G
            - --snapshot-at=85%
            - --redact
          ports:
            - name: metrics
              containerPort: 9464
          readinessProbe:
            tcpSocket:
              port: metrics
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            # A snapshot that does not fit is streamed to the disk, with a longer pause. A CPU limit would lengthen it too.
            limits:
              memory: 1Gi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            # The default profile forbids ptrace of a process that is not under it. The field needs Kubernetes 1.30.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add:
                - SYS_PTRACE # to read and pause other containers' processes
                - DAC_OVERRIDE # to reach their files and diagnostics sockets
                - SETUID # these two, to run the runtime's own reader as nobody
                - SETGID
                - KILL # to end that reader
          volumeMounts:
            - name: recordings
              mountPath: /var/lib/heapwhy
      volumes:
        - name: recordings
          hostPath:
            path: /var/lib/heapwhy
            type: DirectoryOrCreate
