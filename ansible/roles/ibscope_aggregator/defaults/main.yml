---
ibscope_aggregator_settings: {}
ibscope_aggregator_secrets: {}
ibscope_aggregator_standby_of: ""
