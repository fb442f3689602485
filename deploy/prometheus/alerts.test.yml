# For each alert, a case in which it fires and one like it in which it must not.
rule_files: [alerts.yml]

tests:
  - name: a process that stays down
    interval: 1m
    input_series:
      - {series: 'up{job="deltafeed", instance="a"}', values: 1 0 1 0 0 0}
      - {series: 'up{job="other", instance="b"}', values: 0x5}
    alert_rule_test:
      - {alertname: DeltafeedDown, eval_time: 1m}
      - alertname: DeltafeedDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: deltafeed, instance: a}
            exp_annotations: {summary: deltafeed at a cannot be scraped}

  - name: an origin that is down has one alert, which ends when it is mended
    interval: 1m
    input_series:
      - {series: 'deltafeed_upstream_up{upstream="u", site="blog"}', values: 0x50 1x20}
      - {series: 'deltafeed_upstream_responses_total{upstream="u", site="blog", class="5xx"}', values: 0+9x50 450x20}
      - {series: 'deltafeed_upstream_stale_responses_total{upstream="u", site="blog"}', values: 0+9x50 450x20}
    alert_rule_test:
      - alertname: DeltafeedOriginDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, upstream: u, site: blog}
            exp_annotations: {summary: "The origin of blog, u, fails or refuses its feeds"}
      - {alertname: DeltafeedServerErrors, eval_time: 45m}
      - {alertname: DeltafeedStaleFeeds, eval_time: 45m}
      - {alertname: DeltafeedOriginDown, eval_time: 51m}
      - {alertname: DeltafeedServerErrors, eval_time: 61m}

  - name: errors that last, against a burst, a small share and a handful
    interval: 1m
    input_series:
      - {series: 'deltafeed_upstream_up{site="broken"}', values: 1x30}
      - {series: 'deltafeed_upstream_up{site="burst"}', values: 1x30}
      - {series: 'deltafeed_upstream_up{site="busy"}', values: 1x30}
      - {series: 'deltafeed_upstream_up{site="quiet"}', values: 1x30}
      - {series: 'deltafeed_upstream_responses_total{site="broken", class="5xx"}', values: 0+10x30}
      - {series: 'deltafeed_upstream_responses_total{site="broken", class="2xx"}', values: 0+90x30}
      - {series: 'deltafeed_upstream_responses_total{site="burst", class="5xx"}', values: 0x10 500x19}
      - {series: 'deltafeed_upstream_responses_total{site="busy", class="5xx"}', values: 0+10x30}
      - {series: 'deltafeed_upstream_responses_total{site="busy", class="3xx"}', values: 0+900x30}
      - {series: 'deltafeed_upstream_responses_total{site="quiet", class="5xx"}', values: 0+0.3x30}
    alert_rule_test:
      - alertname: DeltafeedServerErrors
        eval_time: 20m
        exp_alerts: &errors
          - exp_labels: {severity: warning, site: broken}
            exp_annotations: {summary: 10% of the responses for broken are 5xx}
      - {alertname: DeltafeedServerErrors, eval_time: 21m, exp_alerts: *errors}

  - name: stale feeds from an origin whose pages work
    interval: 1m
    input_series:
      - {series: 'deltafeed_upstream_up{site="blog"}', values: 1x40}
      - {series: 'deltafeed_upstream_stale_responses_total{site="blog"}', values: 0+1x40}
      - {series: 'deltafeed_upstream_up{site="blip"}', values: 1x40}
      - {series: 'deltafeed_upstream_stale_responses_total{site="blip"}', values: 0 7x39}
      - {series: 'deltafeed_upstream_up{site="removed"}', values: 1x33 stale}
      - {series: 'deltafeed_upstream_stale_responses_total{site="removed"}', values: 0+1x33 stale}
    alert_rule_test:
      - alertname: DeltafeedStaleFeeds
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, site: blog}
            exp_annotations: {summary: Readers of blog get stale feeds}

  - name: slow hits are ours, and slow pages are not
    interval: 1m
    input_series:
      - {series: 'deltafeed_response_duration_seconds_bucket{instance="a", cache="hit", le="1.0"}', values: 0+90x20}
      - {series: 'deltafeed_response_duration_seconds_bucket{instance="a", cache="hit", le="5.0"}', values: 0+100x20}
      - {series: 'deltafeed_response_duration_seconds_bucket{instance="a", cache="hit", le="+Inf"}', values: 0+100x20}
      - {series: 'deltafeed_response_duration_seconds_bucket{instance="b", cache="pass", le="5.0"}', values: 0+50x20}
      - {series: 'deltafeed_response_duration_seconds_bucket{instance="b", cache="pass", le="+Inf"}', values: 0+99x20}
    alert_rule_test:
      - alertname: DeltafeedSlowHits
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cache: hit}
            exp_annotations: {summary: One cache hit in a hundred takes over a second at a}

  - name: limits that are reached again and again, against once
    interval: 1m
    input_series:
      - {series: 'deltafeed_overload_answers_total{instance="a", cause="refused"}', values: 0+1x20}
      - {series: 'deltafeed_overload_answers_total{instance="b", cause="contended"}', values: 0+1x20}
      - {series: 'deltafeed_refused_connections_total{instance="a"}', values: 0+1x20}
      - {series: 'deltafeed_refused_connections_total{instance="b"}', values: 0x5 40x14}
    alert_rule_test:
      - alertname: DeltafeedOutOfMemory
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Large feeds find no memory at a}
      - alertname: DeltafeedRefusesConnections
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a is at its limit on connections}

  - name: one store is down, one loses some writes, and one fills up
    interval: 1m
    input_series:
      - {series: 'deltafeed_store_up{instance="a"}', values: 0x20}
      - {series: 'deltafeed_store_failed_writes_total{instance="a"}', values: 0+9x20}
      - {series: 'deltafeed_store_up{instance="b"}', values: 1x19 0}
      - {series: 'deltafeed_store_failed_writes_total{instance="b"}', values: 0+1x20}
      - {series: 'deltafeed_store_size_bytes{instance="b"}', values: 70x20}
      - {series: 'deltafeed_store_max_size_bytes{instance="b"}', values: 100x20}
      - {series: 'deltafeed_store_size_bytes{instance="c"}', values: 78x20}
      - {series: 'deltafeed_store_max_size_bytes{instance="c"}', values: 100x20}
    alert_rule_test:
      - alertname: DeltafeedStoreDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "The store of a is unavailable, so readers may miss items"}
      - alertname: DeltafeedStoreWritesFail
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: Some writes to the store of b keep failing}
      - alertname: DeltafeedStoreNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: c}
            exp_annotations: {summary: The store of c is at 78% of its cap}

  - name: statistics and a reload, until they are put right
    interval: 1m
    input_series:
      - {series: 'deltafeed_statistics_saving{instance="a"}', values: 0x15 1}
      - {series: 'deltafeed_last_reload_successful{instance="a"}', values: 0x15 1}
    alert_rule_test:
      - alertname: DeltafeedStatisticsNotSaved
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a cannot save its statistics}
      - alertname: DeltafeedReloadRefused
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused its new configuration, and would not start with it"}
      - {alertname: DeltafeedStatisticsNotSaved, eval_time: 16m}
      - {alertname: DeltafeedReloadRefused, eval_time: 16m}

  - name: certificates, where a new customer's first order is no trouble
    interval: 1m
    input_series:
      - {series: 'deltafeed_certificate_trouble{host="new", state="missing"}', values: 1 1 stale}
      - {series: 'deltafeed_certificate_failures{host="new"}', values: 1x70}
      - {series: 'deltafeed_certificate_trouble{host="no-dns", state="missing"}', values: 1x70}
      - {series: 'deltafeed_certificate_failures{host="no-dns"}', values: 4x70}
      - {series: 'deltafeed_certificate_trouble{host="old", state="expiring"}', values: 1x70}
    alert_rule_test:
      - {alertname: DeltafeedCertificateInvalid, eval_time: 1m}
      - alertname: DeltafeedCertificateInvalid
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, host: no-dns, state: missing}
            exp_annotations: {summary: The certificate of no-dns is missing}
      - alertname: DeltafeedCertificateExpiring
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, host: old, state: expiring}
            exp_annotations: {summary: The certificate of old expires soon}
      - alertname: DeltafeedCertificateOrdersFail
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, host: no-dns}
            exp_annotations: {summary: The last 4 orders of a certificate for no-dns failed}
