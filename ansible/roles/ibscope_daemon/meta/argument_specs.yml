---
argument_specs:
  main:
    short_description: Install, configure and start one of ibscope's two daemons
    options:
      ibscope_daemon_name: &name
        description: The package, program, service and user.
        choices: [ibscope, ibscope-agent]
        required: true
      ibscope_daemon_settings:
        description: What the settings file is to hold.
        type: dict
        required: true
      ibscope_daemon_packages:
        description: The controller's folder from packaging/build. That is run if the folder has no packages.
        type: path
      ibscope_daemon_issue_certs:
        description: Whether to issue certificates. If not, the site puts them in place.
        type: bool
        default: true
      ibscope_daemon_ca_host:
        description: The aggregator that holds the CA. By default it is the first.
      ibscope_daemon_ca_dir:
        description: The CA's folder there, which only root can read.
        default: /etc/ibscope/ca
      ibscope_daemon_ca_cert:
        description: A CA of the site's to sign with, as a file on that host. It counts only in the first run.
        default: ""
      ibscope_daemon_ca_key:
        description: The key of that CA.
        default: ""
      ibscope_daemon_valid_for:
        description: How long a new certificate lasts.
        default: 5y
      ibscope_daemon_renew_within:
        description: A certificate with less time left is renewed.
        default: 180d
      ibscope_daemon_renew:
        description: Renew every certificate now.
        type: bool
        default: false
      ibscope_daemon_allow_downgrade:
        description: Install the packages even if they are older than what a host has.
        type: bool
        default: false
  remove:
    short_description: Remove one of ibscope's two daemons
    options:
      ibscope_daemon_name: *name
  revoke:
    short_description: Revoke the certificates of the play's agents
