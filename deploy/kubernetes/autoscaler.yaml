# Needs an adapter that serves this metric to the custom metrics API, such as prometheus-adapter.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: inquest-investigator
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: inquest-investigator }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Pods
      pods:
        metric: { name: inquest_slots_busy }
        target: { type: AverageValue, averageValue: "3" }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 600 }
