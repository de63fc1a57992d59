---
ibscope_aggregator_settings: {}
ibscope_aggregator_secrets: {}
