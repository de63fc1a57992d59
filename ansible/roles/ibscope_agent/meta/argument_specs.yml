---
argument_specs:
  main:
    short_description: Deploy the ibscope agent, and check that it connects
    options:
      ibscope_agent_settings:
        description: Any settings that `ibscope-agent config default` shows.
        type: dict
        default: {}
      ibscope_agent_aggregators:
        description:
          - The inventory names of the aggregators to report to. By default that is all.
          - Each is reached at its ibscope_aggregator_address, as HOST or HOST:PORT, or else by that name.
        type: list
        elements: str
      ibscope_agent_connect_seconds:
        description: How long the agents may take to connect.
        type: int
        default: 120
      ibscope_agent_prolog:
        description: Where the Slurm prolog is put, as in /etc/slurm/prolog.d/50-ibscope. By default it is not installed.
        type: str
        default: ""
      ibscope_agent_prolog_flags:
        description: The flags that it gives to `ibscope-agent check`.
        type: str
        default: --unknown pass
      ibscope_agent_nhc_scripts:
        description: The folder that gets the check for NHC, as in /etc/nhc/scripts. By default it is not installed.
        type: str
        default: ""
  remove:
    short_description: Revoke the agent's certificates, and remove it
