---
ibscope_agent_settings: {}
ibscope_agent_aggregators: "{{ groups['ibscope_aggregators'] }}"
ibscope_agent_connect_seconds: 120
ibscope_agent_prolog: ""
ibscope_agent_prolog_flags: --unknown pass
ibscope_agent_nhc_scripts: ""
