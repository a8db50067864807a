input:
  mongo_cdc:
    url: mongodb://${MONGO_HOST}/billing
    checkpoint_cache: state
    checkpoint_key: to-kafka
    until: caught_up
    format: bson

output:
  kafka:
    addresses: [ "${KAFKA}" ]
    topic: changes

cache_resources:
  - label: state
    kyma_state:
      warehouse: ./warehouse
