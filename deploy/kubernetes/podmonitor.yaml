# For prometheus-operator, which ignores the prometheus.io/scrape annotations. Add it to the kustomization's resources,
# with whatever label your Prometheus's podMonitorSelector asks for.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: inquest
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: inquest }
  podMetricsEndpoints:
    - port: http
