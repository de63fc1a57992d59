---
- name: Issue on the CA's host, for all hosts at once # noqa: run-once[task]
  delegate_to: "{{ ibscope_daemon_ca_host }}"
  run_once: true
  block:
    - name: Make the CA's folder
      ansible.builtin.file:
        path: "{{ ibscope_daemon_ca_dir }}"
        state: directory
        mode: "0700"

    - name: Make the CA
      ansible.builtin.command:
        argv: >-
          {{ ['ibscope', 'certs', 'init', '--dir', ibscope_daemon_ca_dir, '--name', ibscope_daemon_ca_host]
          + (['--ca-cert', ibscope_daemon_ca_cert, '--ca-key', ibscope_daemon_ca_key] if ibscope_daemon_ca_cert else []) }}
        creates: "{{ ibscope_daemon_ca_dir }}/ca.crt"

    - name: Issue the certificates that are missing or will expire
      ansible.builtin.command:
        argv: >-
          {{ ['ibscope', 'certs', 'issue', '--dir', ibscope_daemon_ca_dir, '--valid-for', ibscope_daemon_valid_for]
          + ([] if ibscope_daemon_renew | bool else ['--unless-valid-for', ibscope_daemon_renew_within])
          + ibscope_daemon_this.issue_flags + ansible_play_batch }}
      register: ibscope_daemon_issued
      changed_when: ibscope_daemon_issued.stdout.startswith('Issued')

# These are named one by one, so that nothing else can leave the CA's host.
- name: Read this host's certificates
  ansible.builtin.slurp:
    src: "{{ ibscope_daemon_ca_dir }}/{{ ibscope_daemon_this.issued_in }}/{{ inventory_hostname }}/{{ item }}"
  loop: [ca.crt, aggregator-name, node.key, node.crt]
  delegate_to: "{{ ibscope_daemon_ca_host }}"
  register: ibscope_daemon_read
  no_log: true

- name: Make their folder
  ansible.builtin.file:
    path: "{{ ibscope_daemon_this.certs_dir }}"
    state: directory
    group: "{{ ibscope_daemon_name }}"
    mode: "0750"

- name: Put them in place, where the daemon takes them up with no restart
  ansible.builtin.copy:
    content: "{{ item.content | b64decode }}"
    dest: "{{ ibscope_daemon_this.certs_dir }}/{{ item.item }}"
    owner: "{{ ibscope_daemon_name }}"
    mode: "0600"
  loop: "{{ ibscope_daemon_read.results }}"
  no_log: true

- name: Bring the revocations up to date
  ansible.builtin.import_tasks: revocations.yml
  vars:
    ibscope_daemon_revocations_for: ["{{ inventory_hostname }}"]
  when: ibscope_daemon_name == 'ibscope'
