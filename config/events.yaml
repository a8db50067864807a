# Prints MongoDB's own change events, with update descriptions and without resume tokens.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/events.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever} # caught_up exits once the backlog is committed
    checkpoint_key: events
    output_mode: change_stream

pipeline:
  threads: 1 # preserves the order
  processors:
    - mutation: root._id = deleted()

output:
  stdout: {}

logger:
  level: WARN

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
