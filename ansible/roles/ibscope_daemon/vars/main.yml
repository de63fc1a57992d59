---
ibscope_daemon_checkout: "{{ playbook_dir | dirname }}"
ibscope_daemon_all:
  ibscope:
    settings_file: /etc/ibscope/ibscope.toml
    certs_dir: /etc/ibscope/certs
    issued_in: aggregators
    issue_flags: [--aggregator]
  ibscope-agent:
    settings_file: /etc/ibscope/agent.toml
    certs_dir: /etc/ibscope/agent-certs
    issued_in: agents
    issue_flags: []
ibscope_daemon_this: "{{ ibscope_daemon_all[ibscope_daemon_name] }}"
ibscope_daemon_is_deb: "{{ ansible_facts['pkg_mgr'] == 'apt' }}"
ibscope_daemon_deb_architectures:
  x86_64: amd64
  aarch64: arm64
  ppc64le: ppc64el
ibscope_daemon_deb_pattern: "{{ ibscope_daemon_name }}_*_{{ ibscope_daemon_deb_architectures[ansible_facts['architecture']] }}.deb"
ibscope_daemon_rpm_pattern: "{{ ibscope_daemon_name }}-[0-9]*.{{ ansible_facts['architecture'] }}.rpm"
ibscope_daemon_pattern: "{{ ibscope_daemon_packages }}/{{ ibscope_daemon_deb_pattern if ibscope_daemon_is_deb else ibscope_daemon_rpm_pattern }}"
ibscope_daemon_cache: /var/cache/ibscope
