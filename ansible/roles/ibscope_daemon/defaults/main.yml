---
ibscope_daemon_packages: "{{ ibscope_daemon_checkout }}/target/packages"
ibscope_daemon_issue_certs: true
ibscope_daemon_ca_host: "{{ groups['ibscope_aggregators'] | first }}"
ibscope_daemon_ca_dir: /etc/ibscope/ca
ibscope_daemon_ca_cert: ""
ibscope_daemon_ca_key: ""
ibscope_daemon_valid_for: 5y
ibscope_daemon_renew_within: 180d
ibscope_daemon_renew: false
ibscope_daemon_allow_downgrade: false
