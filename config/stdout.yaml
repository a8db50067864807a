# Prints each change as a line of JSON, with the customer's email masked.
#
#   MONGO_URL=mongodb://localhost:27017/shop kyma-connect run config/stdout.yaml
input:
  mongo_cdc:
    url: ${MONGO_URL:mongodb://localhost:27017/shop}
    checkpoint_cache: state
    checkpoint_key: stdout # must be unique among the pipelines of this warehouse
    until: ${UNTIL:forever}
    format: json # Bloblang needs a message for each document

pipeline:
  threads: 1 # more threads would print changes out of order
  processors:
    - mapping: |
        root.op = @kyma_op
        root.collection = @database + "." + @collection
        root.key = @kyma_pk
        root.document = if ["insert", "update"].contains(@kyma_op) { this }
        root.document.customer.email = if this.customer.email != null {
          this.customer.email.re_replace_all("^[^@]*", "***")
        }

output:
  stdout: {}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
