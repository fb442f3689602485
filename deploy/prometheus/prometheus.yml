# Scrapes one deltafeed and evaluates its alerts. Copy these keys into your own prometheus.yml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One alert depends on this name.
  - job_name: deltafeed
    # A file with the admin token. Leave this out if the admin port has none.
    authorization:
      credentials_file: admin-token
    static_configs:
      - targets: ["127.0.0.1:8081"]
