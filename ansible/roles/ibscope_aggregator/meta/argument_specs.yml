---
argument_specs:
  main:
    short_description: Deploy the ibscope aggregator and the command line
    options:
      ibscope_aggregator_settings:
        description: Any settings that `ibscope config default` shows. rules and thresholds are maps, and notify a list of maps.
        type: dict
        default: {}
      ibscope_aggregator_secrets:
        description: Files for /etc/ibscope/secrets, such as keys and tokens, each with its text. Only the daemon can read them.
        type: dict
        default: {}
      ibscope_aggregator_standby_of:
        description: The URL of the primary's HTTP listener, on the host that is to be its standby.
        type: str
        default: ""
  remove:
    short_description: Remove the aggregator, but not its history or the CA
