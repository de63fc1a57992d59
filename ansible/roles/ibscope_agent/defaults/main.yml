---
ibscope_agent_settings: {}
ibscope_agent_aggregators: "{{ groups['ibscope_aggregators'] }}"
ibscope_agent_connect_seconds: 120
