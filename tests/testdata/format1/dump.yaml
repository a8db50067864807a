input:
  mongo_dump:
    paths: [ ./dump ]
    exclude_fields: [ secret ]
    format: bson

pipeline:
  processors:
    - kyma_map:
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
