# Alerts for deltafeed. docs/alerts.md says what to do about each; `promtool test rules alerts.test.yml` tests them.
groups:
  - name: deltafeed
    rules:
      - alert: DeltafeedDown
        expr: up{job="deltafeed"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "deltafeed at {{ $labels.instance }} cannot be scraped"

      - alert: DeltafeedOriginDown
        expr: deltafeed_upstream_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The origin of {{ $labels.site }}, {{ $labels.upstream }}, fails or refuses its feeds"

      # The next two leave out a site that has been removed, and one that stays down and so has the alert above.
      # `for` is no shorter than the range, so that one burst is not enough.
      - alert: DeltafeedServerErrors
        expr: |
          (sum without (class) (increase(deltafeed_upstream_responses_total{class="5xx"}[10m])) >= 5)
            / sum without (class) (increase(deltafeed_upstream_responses_total[10m])) > 0.05
          and deltafeed_upstream_up unless max_over_time(deltafeed_upstream_up[1m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the responses for {{ $labels.site }} are 5xx"

      - alert: DeltafeedStaleFeeds
        expr: |
          increase(deltafeed_upstream_stale_responses_total[15m]) > 0
          and deltafeed_upstream_up unless max_over_time(deltafeed_upstream_up[1m]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Readers of {{ $labels.site }} get stale feeds"

      - alert: DeltafeedSlowHits
        expr: histogram_quantile(0.99, rate(deltafeed_response_duration_seconds_bucket{cache="hit"}[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One cache hit in a hundred takes over a second at {{ $labels.instance }}"

      - alert: DeltafeedOutOfMemory
        expr: sum without (cause) (increase(deltafeed_overload_answers_total{cause!="contended"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Large feeds find no memory at {{ $labels.instance }}"

      - alert: DeltafeedRefusesConnections
        expr: increase(deltafeed_refused_connections_total[5m]) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is at its limit on connections"

      - alert: DeltafeedStoreDown
        expr: deltafeed_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} is unavailable, so readers may miss items"

      - alert: DeltafeedStoreWritesFail
        expr: increase(deltafeed_store_failed_writes_total[10m]) > 0 unless deltafeed_store_up == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some writes to the store of {{ $labels.instance }} keep failing"

      # From four fifths on, no new feed is stored.
      - alert: DeltafeedStoreNearlyFull
        expr: deltafeed_store_size_bytes / deltafeed_store_max_size_bytes > 0.75
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} is at {{ $value | humanizePercentage }} of its cap"

      - alert: DeltafeedStatisticsNotSaved
        expr: deltafeed_statistics_saving == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot save its statistics"

      - alert: DeltafeedReloadRefused
        expr: deltafeed_last_reload_successful == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and would not start with it"

      - alert: DeltafeedCertificateInvalid
        expr: deltafeed_certificate_trouble{state=~"missing|expired"} == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The certificate of {{ $labels.host }} is {{ $labels.state }}"

      # The state allows for the certificate's lifetime, which may be as short as six days.
      - alert: DeltafeedCertificateExpiring
        expr: deltafeed_certificate_trouble{state="expiring"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.host }} expires soon"

      - alert: DeltafeedCertificateOrdersFail
        expr: deltafeed_certificate_failures >= 3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The last {{ $value }} orders of a certificate for {{ $labels.host }} failed"
