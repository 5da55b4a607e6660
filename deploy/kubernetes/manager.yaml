apiVersion: apps/v1
kind: Deployment
metadata:
  name: inquest-manager
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: manager }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/component: manager }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8750" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: manager
          image: inquest
          args: [manager, --config, /etc/inquest/inquest.toml]
          envFrom:
            - secretRef: { name: inquest }
          ports:
            - { name: http, containerPort: 8750 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 3
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/inquest }
      volumes:
        - name: settings
          configMap: { name: inquest }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inquest-manager
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: manager }
---
apiVersion: v1
kind: Service
metadata:
  name: inquest
spec:
  selector: { app.kubernetes.io/component: manager }
  ports:
    - { name: http, port: 8750, targetPort: http }
