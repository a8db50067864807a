input:
  mongo_cdc:
    url: mongodb://${MONGO_HOST}/shop
    checkpoint_cache: state
    exclude_fields: [ secret ]
    until: caught_up
    format: bson

pipeline:
  processors:
    - kyma_map:
        collections: [ shop.customers ]
        mapping: root = this.without("email")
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
