# One pipeline, with its warehouse on a volume. Before applying it, push the
# image that the Dockerfile builds, name it below, and create the secret:
#
#   kubectl create secret generic kyma-connect --from-literal=url=mongodb://…
apiVersion: v1
kind: ConfigMap
metadata:
  name: kyma-connect
data:
  pipeline.yaml: |
    input:
      mongo_cdc:
        url: ${MONGO_URL}
        checkpoint_cache: state
        format: bson
    pipeline:
      processors:
        - kyma_flatten: {}
        - schema_evolve: { cache: state }
    output:
      kyma_extent: { warehouse: /data/warehouse }
    cache_resources:
      - label: state
        kyma_state: { warehouse: /data/warehouse }
    http:
      address: 0.0.0.0:4195
    metrics:
      prometheus: {}
---
apiVersion: v1
kind: Service
metadata:
  name: kyma-connect
spec:
  clusterIP: None
  selector: { app: kyma-connect }
  ports:
    - { name: http, port: 4195 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kyma-connect
spec:
  replicas: 1 # a second process would fence the first
  serviceName: kyma-connect
  selector:
    matchLabels: { app: kyma-connect }
  template:
    metadata:
      labels: { app: kyma-connect }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "4195" }
    spec:
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      containers:
        - name: kyma-connect
          image: kyma-connect
          env:
            - name: MONGO_URL
              valueFrom:
                secretKeyRef: { name: kyma-connect, key: url }
          ports:
            - { name: http, containerPort: 4195 }
          # Neither probe depends on MongoDB: the pipeline retries automatically, and a restart would not help.
          livenessProbe:
            httpGet: { path: /ping, port: http }
          readinessProbe:
            httpGet: { path: /ready, port: http }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          volumeMounts:
            - { name: config, mountPath: /etc/kyma-connect }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: kyma-connect }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
