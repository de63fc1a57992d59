---
- name: Read the revocation list, if there is one
  ansible.builtin.command:
    argv: [cat, "{{ ibscope_daemon_ca_dir }}/ca.crl"]
    removes: "{{ ibscope_daemon_ca_dir }}/ca.crl"
  delegate_to: "{{ ibscope_daemon_ca_host }}"
  register: ibscope_daemon_revocations
  changed_when: false

- name: Give it to the aggregator
  ansible.builtin.copy:
    content: "{{ ibscope_daemon_revocations.stdout }}\n"
    dest: "{{ ibscope_daemon_all['ibscope'].certs_dir }}/ca.crl"
    mode: "0644"
  delegate_to: "{{ item }}"
  loop: "{{ ibscope_daemon_revocations_for }}"
  when: ibscope_daemon_revocations.stdout.startswith('-----BEGIN')
