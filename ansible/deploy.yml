---
# Installs, configures, upgrades and renews. It changes nothing that is as it should be.
- name: Deploy the aggregators
  hosts: ibscope_aggregators
  become: true
  gather_subset: [min]
  roles:
    - ibscope_aggregator

- name: Deploy the agents
  hosts: ibscope_agents
  become: true
  gather_subset: [min]
  roles:
    - ibscope_agent
