---
# Copy this file, and run: ansible-playbook -i inventory.yml ansible/deploy.yml
ibscope_aggregators:
  # One for each subnet, and their standbys. The first also holds the CA.
  hosts:
    head:
    # A standby needs `http` and `http_token_file` in the settings of both.
    # head2:
    #   ibscope_aggregator_standby_of: http://head:7473
  vars:
    # Any setting that `ibscope config default` shows.
    ibscope_aggregator_settings:
      interval: 10s
      rules:
        hot_percent: 95
      notify:
        - alertmanager: http://localhost:9093

ibscope_agents:
  hosts:
    head:
    node[001:016]:
