# Replicates the orders that ship to Germany, with the customer's email masked and the
# note removed. Other collections are replicated unchanged.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/mask.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    until: ${UNTIL:forever}
    format: bson

pipeline:
  processors:
    - kyma_map:
        collections: [ '${MASKED:*.orders}' ]
        mapping: |
          root = this
          root.note = deleted()
          root.customer.email = if this.customer.email != null {
            this.customer.email.re_replace_all("^[^@]*", "***")
          }
          root = if this.shipping.country != "DE" { deleted() }
    - kyma_flatten: {}
    - schema_evolve:
        cache: state

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}
