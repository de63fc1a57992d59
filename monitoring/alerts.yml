# Alert rules for Prometheus. ibscope has done the diagnosis, so they are few.
groups:
  - name: ibscope
    rules:
      - alert: InfinibandProblem
        expr: >-
          ibscope_problem_start_time_seconds{severity=~"critical|warning", silenced="false"}
          unless on (instance, problem) ibscope_problem_acknowledged
        annotations:
          summary: "{{ $labels.kind }}{{ with $labels.end }} at {{ . }}{{ end }}{{ with $labels.other_end }} and {{ . }}{{ end }}"
          description: "`ibscope problems` has the evidence and the next step."

      - alert: IbscopeGone
        expr: max_over_time(ibscope_healthy[1h]) unless ibscope_healthy
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The aggregator's metrics have stopped, so the fabric may be unwatched.

      - alert: IbscopeUnhealthy
        expr: ibscope_healthy == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The aggregator cannot sweep or cannot store; `ibscope status` says why.

      - alert: IbscopePortsUnread
        expr: sum without (reader) (ibscope_ports{reader="none"}) / sum without (reader) (ibscope_ports) > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the ports are not being read."

      - alert: IbscopeSweepsSkipped
        expr: increase(ibscope_sweeps_skipped_total[10m]) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The sweep takes longer than its interval.

      - alert: IbscopeDeliveryFailing
        expr: ibscope_notifier_failing == 1 or ibscope_remote_write_failing == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} does not take what is sent to it."
