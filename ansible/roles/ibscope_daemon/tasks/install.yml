---
- name: Build the packages, unless they are there # noqa: run-once[task]
  ansible.builtin.command:
    argv: ["{{ ibscope_daemon_checkout }}/packaging/build", "{{ ibscope_daemon_packages }}"]
    creates: "{{ ibscope_daemon_packages }}/ibscope*"
  delegate_to: localhost
  become: false
  run_once: true

- name: Find this host's package
  ansible.builtin.assert:
    that: query('ansible.builtin.fileglob', ibscope_daemon_pattern) | length == 1
    fail_msg: "Exactly one file must match {{ ibscope_daemon_pattern }}. Run packaging/build on a machine of that architecture"
    quiet: true

- name: Copy it
  ansible.builtin.copy:
    src: "{{ query('ansible.builtin.fileglob', ibscope_daemon_pattern) | first }}"
    dest: "{{ ibscope_daemon_cache }}/"
    mode: "0644"
  register: ibscope_daemon_copied

# On an upgrade the package restarts the service itself.
- name: Install or upgrade the .deb
  ansible.builtin.apt:
    deb: "{{ ibscope_daemon_copied.dest }}"
    allow_downgrade: "{{ ibscope_daemon_allow_downgrade }}"
  when: ibscope_daemon_is_deb

- name: Install or upgrade the .rpm
  ansible.builtin.dnf:
    name: "{{ ibscope_daemon_copied.dest }}"
    allow_downgrade: "{{ ibscope_daemon_allow_downgrade }}"
    # Otherwise dnf loads every repository, and compute nodes often reach none.
    disablerepo: "*"
    disable_gpg_check: true
  when: not ibscope_daemon_is_deb
