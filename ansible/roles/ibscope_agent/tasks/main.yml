---
- name: Deploy the daemon
  ansible.builtin.import_role:
    name: ibscope_daemon
  vars:
    ibscope_daemon_name: ibscope-agent
    ibscope_daemon_settings: "{{ {'aggregator': ibscope_agent_addresses} | combine(ibscope_agent_settings) }}"

- name: Install the checks for the scheduler
  ansible.builtin.import_tasks: scheduler.yml

- name: Group the agents by aggregator
  ansible.builtin.group_by:
    key: "ibscope_agents_of_{{ groups['ibscope_aggregators'].index(item) }}"
  loop: "{{ ibscope_agent_aggregators }}"
  changed_when: false

- name: Wait for them to connect # noqa: run-once[task]
  ansible.builtin.command: ibscope status --json
  delegate_to: "{{ item }}"
  loop: "{{ groups['ibscope_aggregators'] }}"
  loop_control:
    index_var: ibscope_agent_index
  run_once: true
  register: ibscope_agent_statuses
  until: >-
    ibscope_agent_statuses.rc == 0 and groups.get('ibscope_agents_of_' ~ ibscope_agent_index, [])
    | difference((ibscope_agent_statuses.stdout | from_json).agents.names) | length == 0
  retries: "{{ (ibscope_agent_connect_seconds | int) // 2 }}"
  delay: 2
  changed_when: false
  # The next task fails just the hosts that are missing.
  ignore_errors: true

- name: Check that this agent is connected
  ansible.builtin.assert:
    that: ibscope_agent_status.rc == 0 and inventory_hostname in (ibscope_agent_status.stdout | from_json).agents.names
    fail_msg: >-
      {{ inventory_hostname }} has not connected to {{ item }}. Is the UDP port open there?
      `journalctl -u ibscope-agent` here gives the cause
    quiet: true
  loop: "{{ ibscope_agent_aggregators }}"
  vars:
    ibscope_agent_status: "{{ ibscope_agent_statuses.results[groups['ibscope_aggregators'].index(item)] }}"
