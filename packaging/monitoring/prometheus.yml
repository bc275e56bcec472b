# Merge this into Prometheus's configuration. The alerts expect the job to be called binauth.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: binauth
    # The DaemonSet's pods.
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [binauth]
        selectors:
          - role: pod
            label: app.kubernetes.io/name=binauth
    # Other hosts, which must set `metrics.listen` to an address that Prometheus can reach.
    static_configs:
      - targets: []
    relabel_configs:
      # Named after the node, so that a series outlasts its pod.
      - source_labels: [__meta_kubernetes_pod_node_name]
        regex: (.+)
        target_label: instance
