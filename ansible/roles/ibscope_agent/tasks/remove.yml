---
- name: Remove the checks for the scheduler
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ ibscope_agent_checks | map(attribute='value') + ['/etc/ibscope/check.conf'] }}"

- name: Remove the daemon
  ansible.builtin.import_role:
    name: ibscope_daemon
    tasks_from: remove
  vars:
    ibscope_daemon_name: ibscope-agent

- name: Revoke its certificates
  ansible.builtin.import_role:
    name: ibscope_daemon
    tasks_from: revoke
