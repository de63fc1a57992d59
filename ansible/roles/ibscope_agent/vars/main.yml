---
ibscope_agent_addresses: >-
  {% for name in ibscope_agent_aggregators %}{{ hostvars[name].ibscope_aggregator_address | default(name) }}{{ '' if loop.last else ',' }}{% endfor %}
ibscope_agent_checks: >-
  {{ {'prolog': ibscope_agent_prolog, 'ibscope.nhc': ibscope_agent_nhc_scripts and ibscope_agent_nhc_scripts ~ '/ibscope.nhc'}
  | dict2items | selectattr('value') }}
