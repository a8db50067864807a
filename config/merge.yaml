# Merges orders_00, orders_01 and so on into the table orders. _kyma_ns distinguishes their rows.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/merge.yaml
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

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}
    # With one database per tenant, use tenants.${! @collection }
    table: ${! @database }.${! @collection.re_replace_all("_[0-9]+$", "") }

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}
