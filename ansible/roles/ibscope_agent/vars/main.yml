---
ibscope_agent_addresses: >-
  {% for name in ibscope_agent_aggregators %}{{ hostvars[name].ibscope_aggregator_address | default(name) }}{{ '' if loop.last else ',' }}{% endfor %}
