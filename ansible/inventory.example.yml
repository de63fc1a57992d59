---
# Copy this file, and run: ansible-playbook -i inventory.yml ansible/deploy.yml
ibscope_aggregators:
  # One for each subnet. The first also holds the CA.
  hosts:
    head:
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
