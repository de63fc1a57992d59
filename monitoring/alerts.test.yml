# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'ibscope_problem_start_time_seconds{kind="bit_errors",severity="critical",silenced="false",end="leaf01/3",other_end="node003/1"}'
        values: 1 1 stale
      - series: 'ibscope_problem_start_time_seconds{kind="flapping",severity="critical",silenced="true"}'
        values: 1x5
      - series: 'ibscope_problem_start_time_seconds{problem="link_down:a",kind="link_down",severity="critical",silenced="false"}'
        values: 1x5
      - series: 'ibscope_problem_acknowledged{problem="link_down:a"}'
        values: 1x5
      - series: 'ibscope_problem_start_time_seconds{kind="hot_link",severity="info",silenced="false"}'
        values: 1x5
    alert_rule_test:
      - eval_time: 1m
        alertname: InfinibandProblem
        exp_alerts:
          - exp_labels: {kind: bit_errors, severity: critical, silenced: "false", end: leaf01/3, other_end: node003/1}
            exp_annotations:
              summary: "bit_errors at leaf01/3 and node003/1"
              description: "`ibscope problems` has the evidence and the next step."
      - eval_time: 3m
        alertname: InfinibandProblem
        exp_alerts: []

  - interval: 1m
    input_series:
      - series: 'ibscope_healthy{fabric="a"}'
        values: 1 1 stale
      - series: 'ibscope_healthy{fabric="b"}'
        values: 1x10 0x10
    alert_rule_test:
      - eval_time: 4m
        alertname: IbscopeGone
        exp_alerts: []
      - eval_time: 8m
        alertname: IbscopeGone
        exp_alerts:
          - exp_labels: {fabric: a, severity: critical}
            exp_annotations:
              summary: "The aggregator's metrics have stopped, so the fabric may be unwatched."
      - eval_time: 13m
        alertname: IbscopeUnhealthy
        exp_alerts: []
      - eval_time: 17m
        alertname: IbscopeUnhealthy
        exp_alerts:
          - exp_labels: {fabric: b, severity: critical}
            exp_annotations:
              summary: "The aggregator cannot sweep or cannot store; `ibscope status` says why."

  - interval: 1m
    input_series:
      - series: 'ibscope_ports{reader="none"}'
        values: 5x20 50x20
      - series: 'ibscope_ports{reader="sweep"}'
        values: 950x41
    alert_rule_test:
      - eval_time: 20m
        alertname: IbscopePortsUnread
        exp_alerts: []
      - eval_time: 40m
        alertname: IbscopePortsUnread
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "5% of the ports are not being read."

  - interval: 1m
    input_series:
      - series: 'ibscope_sweeps_skipped_total'
        values: 0 1x40 2+1x40
    alert_rule_test:
      - eval_time: 35m
        alertname: IbscopeSweepsSkipped
        exp_alerts: []
      - eval_time: 80m
        alertname: IbscopeSweepsSkipped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The sweep takes longer than its interval."

  - interval: 1m
    input_series:
      - series: 'ibscope_notifier_failing{name="pager"}'
        values: 0x20
      - series: 'ibscope_remote_write_failing{name="archive"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 10m
        alertname: IbscopeDeliveryFailing
        exp_alerts: []
      - eval_time: 16m
        alertname: IbscopeDeliveryFailing
        exp_alerts:
          - exp_labels: {name: archive, severity: warning}
            exp_annotations:
              summary: "archive does not take what is sent to it."
