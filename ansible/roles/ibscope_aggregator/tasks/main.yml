---
- name: Deploy the daemon
  ansible.builtin.import_role:
    name: ibscope_daemon
  vars:
    ibscope_daemon_name: ibscope
    ibscope_daemon_settings: >-
      {{ {'certs': '/etc/ibscope/certs'}
      | combine({'standby_of': ibscope_aggregator_standby_of} if ibscope_aggregator_standby_of else {}, ibscope_aggregator_settings) }}

- name: Wait for it to discover the fabric
  ansible.builtin.command: ibscope status --json
  register: ibscope_aggregator_status
  until: ibscope_aggregator_status.rc == 0 and (ibscope_aggregator_status.stdout | from_json).fabric.discovered is string
  retries: 60
  delay: 2
  changed_when: false

- name: Wait for a standby to hear from its primary
  ansible.builtin.command: ibscope status --json
  register: ibscope_aggregator_status
  until: ibscope_aggregator_status.rc == 0 and (ibscope_aggregator_status.stdout | from_json).pair.last_heard is string
  retries: 60
  delay: 2
  changed_when: false
  when: ibscope_aggregator_standby_of | length > 0
