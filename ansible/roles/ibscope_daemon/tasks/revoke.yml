---
- name: Revoke on the CA's host, for all hosts at once # noqa: run-once[task]
  run_once: true
  when: ibscope_daemon_issue_certs | bool
  block:
    - name: List the agents that have a certificate
      ansible.builtin.find:
        paths: "{{ ibscope_daemon_ca_dir }}/agents"
        file_type: directory
      delegate_to: "{{ ibscope_daemon_ca_host }}"
      register: ibscope_daemon_holders

    - name: Revoke and tell the aggregators
      vars:
        ibscope_daemon_leaving: "{{ ibscope_daemon_holders.files | map(attribute='path') | map('basename') | intersect(ansible_play_hosts_all) }}"
        ibscope_daemon_revocations_for: "{{ groups['ibscope_aggregators'] }}"
      when: ibscope_daemon_leaving | length > 0
      block:
        - name: Revoke the certificates
          ansible.builtin.command:
            argv: "{{ ['ibscope', 'certs', 'revoke', '--dir', ibscope_daemon_ca_dir] + ibscope_daemon_leaving }}"
          delegate_to: "{{ ibscope_daemon_ca_host }}"
          changed_when: true

        - name: Bring the revocations up to date
          ansible.builtin.import_tasks: revocations.yml
