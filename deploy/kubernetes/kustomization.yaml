# Bring your own PostgreSQL and Redis, and first create the secret that names them:
#   kubectl create secret generic inquest --from-literal=INQUEST_AUTH__TOKEN=… \
#     --from-literal=INQUEST_AUTH__INGEST_TOKEN=… --from-literal=INQUEST_DATABASE__URL=postgres://… \
#     --from-literal=INQUEST_QUEUE__REDIS_URL=redis://…
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [manager.yaml, investigator.yaml, autoscaler.yaml, rbac.yaml]
labels:
  - pairs: { app.kubernetes.io/name: inquest }
    includeSelectors: true
configMapGenerator:
  - name: inquest
    files: [inquest.toml]
images:
  - { name: inquest, newName: inquest, newTag: 0.1.0 } # your build of deploy/Dockerfile
