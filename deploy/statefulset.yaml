# A cluster of three, with no other etcd. Set the image and the volumes' size, and make the secret:
#
#   kubectl create secret generic tenure --from-file=cluster --from-file=token --from-file=keys
#
# "openssl rand -base64 32" makes each: the cluster's secret, the token, and the key that encrypts webhooks' secrets.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tenure
spec:
  replicas: 3
  selector:
    matchLabels: {app: tenure}
  serviceName: tenure-members
  # A new cluster is founded only once all its members answer.
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
  template:
    metadata:
      labels: {app: tenure}
    spec:
      # Jobs get 20 s to finish, and the node 3 s more to hand the rest back. The member then hands its leadership over.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # The Service would otherwise set variables that start with TENURE_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: tenure}
      containers:
        - name: tenure
          image: tenure
          args:
            - serve
            - --json
            - --data-dir=/data/tenure
            - --cluster-secret-file=/secrets/cluster
            - --etcd-listen=0.0.0.0:2379
            - --peer-listen=0.0.0.0:2380
            - --advertise=$(TENURE_NAME).tenure-members
            - --peers=tenure-0.tenure-members:2380,tenure-1.tenure-members:2380,tenure-2.tenure-members:2380
            - --secret-key-file=/secrets/keys
            - --token-file=/secrets/token
            - --listen=:8080
            - --allow-host=tenure,tenure.$(NAMESPACE),tenure.$(NAMESPACE).svc,tenure.$(NAMESPACE).svc.cluster.local
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: TENURE_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 8080}
            - {name: etcd, containerPort: 2379}
            - {name: peers, containerPort: 2380}
          # A member answers HTTP only once it has a quorum, which it may have to wait for.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 43200
          # Liveness does not depend on etcd, since a restart would not bring that back.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: secrets
          secret: {secretName: tenure, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: tenure
spec:
  selector: {app: tenure}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# By this the members find each other, before they are ready. Go programs use its names as their endpoints.
apiVersion: v1
kind: Service
metadata:
  name: tenure-members
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: tenure}
  ports:
    - {name: etcd, port: 2379, targetPort: etcd}
    - {name: peers, port: 2380, targetPort: peers}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenure
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tenure}
