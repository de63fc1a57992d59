---
# Removes ibscope, from all hosts or those of --limit. The history and the CA are kept.
- name: Remove the agents
  hosts: ibscope_agents
  become: true
  gather_subset: [min]
  tasks:
    - name: Remove the agent
      ansible.builtin.import_role:
        name: ibscope_agent
        tasks_from: remove

- name: Remove the aggregators
  hosts: ibscope_aggregators
  become: true
  gather_subset: [min]
  tasks:
    - name: Remove the aggregator
      ansible.builtin.import_role:
        name: ibscope_aggregator
        tasks_from: remove
