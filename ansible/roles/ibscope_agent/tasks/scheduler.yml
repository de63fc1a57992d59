---
- name: Set the flags of the prolog
  ansible.builtin.copy:
    content: "IBSCOPE_CHECK={{ ibscope_agent_prolog_flags | quote }}\n"
    dest: /etc/ibscope/check.conf
    mode: "0644"
    # With --help it reads the flags, and asks nobody.
    validate: sh -c '. "$0" && ibscope-agent check $IBSCOPE_CHECK --help' %s
  when: ibscope_agent_prolog | length > 0

- name: Make the folders of the checks
  ansible.builtin.file: # noqa: risky-file-permissions
    path: "{{ item.value | dirname }}"
    state: directory
  loop: "{{ ibscope_agent_checks }}"

- name: Copy the checks
  ansible.builtin.copy:
    src: "/usr/share/ibscope-agent/{{ item.key }}"
    remote_src: true
    dest: "{{ item.value }}"
    mode: preserve
  loop: "{{ ibscope_agent_checks }}"
