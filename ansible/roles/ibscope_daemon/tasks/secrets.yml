---
- name: Make the folder for secrets
  ansible.builtin.file:
    path: /etc/ibscope/secrets
    state: directory
    group: ibscope
    mode: "0750"

- name: Write each secret
  ansible.builtin.copy:
    content: "{{ item.value }}"
    dest: "/etc/ibscope/secrets/{{ item.key }}"
    owner: ibscope
    mode: "0600"
  loop: "{{ ibscope_aggregator_secrets | dict2items }}"
  no_log: true
