apiVersion: apps/v1
kind: Deployment
metadata:
  name: inquest-investigator
spec:
  selector:
    matchLabels: { app.kubernetes.io/component: investigator }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/component: investigator }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8751" }
    spec:
      serviceAccountName: inquest-investigator
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: investigator
          image: inquest
          args: [investigator, --config, /etc/inquest/inquest.toml]
          envFrom:
            - secretRef: { name: inquest }
          ports:
            - { name: http, containerPort: 8751 }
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
            limits: { memory: 512Mi }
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
  name: inquest-investigator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/component: investigator }
