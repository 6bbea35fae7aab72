# Three nodes on an etcd that you run. Set the image, the endpoints and the host names, and make the secret:
#
#   kubectl create secret generic tenure --from-file=token --from-file=keys \
#     --from-file=ca.pem --from-file=client.pem --from-file=client-key.pem
#
# "openssl rand -base64 32" makes the token, and the key that encrypts webhooks' secrets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenure
spec:
  replicas: 3
  selector:
    matchLabels: {app: tenure}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: tenure}
    spec:
      # Jobs get 20 s to finish, and the node 3 s more to hand the rest back.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # The Service would otherwise set variables that start with TENURE_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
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
            - --endpoints=https://etcd-0.etcd:2379,https://etcd-1.etcd:2379,https://etcd-2.etcd:2379
            - --cacert=/secrets/ca.pem
            - --cert=/secrets/client.pem
            - --key=/secrets/client-key.pem
            - --secret-key-file=/secrets/keys
            - --token-file=/secrets/token
            - --listen=:8080
            - --allow-host=tenure,tenure.$(NAMESPACE),tenure.$(NAMESPACE).svc,tenure.$(NAMESPACE).svc.cluster.local
            # It compacts all of that etcd's history. Leave it out if etcd does that itself.
            - --compact
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - name: TENURE_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: http, containerPort: 8080}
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
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tenure
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tenure}
