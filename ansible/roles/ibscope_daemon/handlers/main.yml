---
- name: Restart the service
  ansible.builtin.systemd:
    name: "{{ ibscope_daemon_name }}"
    state: restarted
