---
- name: Install the package
  ansible.builtin.import_tasks: install.yml

- name: Give it certificates
  ansible.builtin.import_tasks: certificates.yml
  when: ibscope_daemon_issue_certs | bool

- name: Write the keys and other files that the settings name
  ansible.builtin.import_tasks: secrets.yml
  when: ibscope_daemon_name == 'ibscope'

- name: Write the settings, if the program accepts them
  ansible.builtin.template:
    src: settings.toml.j2
    dest: "{{ ibscope_daemon_this.settings_file }}"
    group: "{{ ibscope_daemon_name }}"
    mode: "0640"
    validate: "/usr/bin/{{ ibscope_daemon_name }} config check %s"
  notify: Restart the service

- name: Run the service on its new settings
  ansible.builtin.meta: flush_handlers

- name: Start the service, now and at each boot
  ansible.builtin.systemd:
    name: "{{ ibscope_daemon_name }}"
    enabled: true
    state: started
