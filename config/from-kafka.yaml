# Writes the changes that to-kafka.yaml produced to typed tables. Run several
# processes to share the topic's partitions.
#
#   KAFKA=localhost:9092 kyma-connect run config/from-kafka.yaml
#   kyma-connect query 'SELECT count(*) FROM shop.orders'
input:
  kafka:
    addresses: [ "${KAFKA:localhost:9092}" ]
    topics: [ "${TOPIC:mongo.changes}" ]
    consumer_group: ${GROUP:kyma-connect}
    until: ${UNTIL:forever} # caught_up exits once the backlog is committed
    format: bson

pipeline:
  processors:
    - kyma_flatten:
        flatten_depth: 2
    - schema_evolve:
        cache: state

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}
    # table: shop.orders # required for plain JSON, which has no collection name

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
