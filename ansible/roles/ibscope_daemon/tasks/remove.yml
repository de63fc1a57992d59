---
- name: Remove the .deb, which stops the service
  ansible.builtin.apt:
    name: "{{ ibscope_daemon_name }}"
    state: absent
    purge: true
  when: ibscope_daemon_is_deb

- name: Remove the .rpm, which stops the service
  ansible.builtin.dnf:
    name: "{{ ibscope_daemon_name }}"
    # Otherwise dnf loads every repository, and compute nodes often reach none.
    disablerepo: "*"
    state: absent
  when: not ibscope_daemon_is_deb

- name: Remove what the playbook put there
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: >-
    {{ [ibscope_daemon_this.settings_file ~ '.rpmsave', ibscope_daemon_cache]
    + ([ibscope_daemon_this.certs_dir] if ibscope_daemon_issue_certs | bool else [])
    + (['/etc/ibscope/secrets'] if ibscope_daemon_name == 'ibscope' else []) }}
