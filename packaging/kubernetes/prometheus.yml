# Merge this into Prometheus's configuration. The alerts expect the job to be called binauth.
# Its account must be able to list and watch pods in the namespace binauth. Debian's build of
# Prometheus cannot discover pods.
scrape_configs:
  - job_name: binauth
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [binauth]
        selectors:
          - role: pod
            label: app.kubernetes.io/name=binauth
    relabel_configs:
      # Named after the node, so that a series outlasts its pod.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
