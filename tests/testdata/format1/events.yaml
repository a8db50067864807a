input:
  mongo_cdc:
    url: mongodb://${MONGO_HOST}/shop
    include_collections: [ shop.orders ]
    exclude_fields: [ secret ]
    checkpoint_cache: state
    checkpoint_key: events
    output_mode: change_stream
    until: caught_up

output:
  stdout: {}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ./warehouse

logger:
  level: OFF
