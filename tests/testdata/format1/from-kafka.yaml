input:
  kafka:
    addresses: [ "${KAFKA}" ]
    topics: [ changes ]
    consumer_group: billing
    until: caught_up
    format: bson

pipeline:
  processors:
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
