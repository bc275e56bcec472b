# Merge this into Prometheus's configuration. The alerts expect the job to be called binauth.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: binauth
    # Each host must set `metrics.listen` to an address that Prometheus can reach.
    static_configs:
      - targets: ["web1.example.org:9746"]
