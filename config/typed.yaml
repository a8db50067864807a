# Infers the types of fields whose strings parse as numbers, dates or timestamps, and pins two other fields.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/typed.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever}
    format: bson

pipeline:
  processors:
    - kyma_flatten: {}
    - schema_evolve:
        cache: state
        infer_typed_strings: true
        columns:
          total: decimal
          shipping.zip: string # would otherwise be inferred as long

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}
