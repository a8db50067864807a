input:
  mongo_cdc:
    url: mongodb://${MONGO_HOST}/${DATABASE}
    checkpoint_cache: state
    checkpoint_key: ${DATABASE}
    max_in_flight_bytes: ${IN_FLIGHT}
    until: caught_up
    format: bson

pipeline:
  threads: 1
  processors:
    - sleep:
        duration: ${DELAY:0s}
    - kyma_flatten: {}
    - schema_evolve:
        cache: state

output:
  kyma_extent:
    warehouse: ./warehouse

cache_resources:
  - label: state
    kyma_state:
      warehouse: ./warehouse
