# Merge this into your own file. The first route sends inquest a copy of every alert. Once any child
# route matches, the root's receiver is not used, so the last route hands everything on to it.
route:
  receiver: on-call
  routes:
    - receiver: inquest
      group_by: [alertname]
      group_wait: 5s
      group_interval: 30s
      continue: true
    # Your own routes go here.
    - receiver: on-call

receivers:
  - name: on-call
  - name: inquest
    webhook_configs:
      - url: http://127.0.0.1:8750/v1/alerts/webhook
        send_resolved: true
        # With auth.ingest_token set:
        # http_config:
        #   authorization:
        #     credentials_file: /etc/alertmanager/inquest-token
