# Writes the topics of Debezium's MongoDB connector to typed tables.
#
#   KAFKA=localhost:9092 TOPIC_PREFIX=dbz kyma-connect run config/debezium.yaml
#   kyma-connect query 'SELECT count(*) FROM shop.orders'
input:
  kafka:
    addresses: [ "${KAFKA:localhost:9092}" ]
    topics: [ '^${TOPIC_PREFIX:dbz}\.' ] # the connector's topic.prefix
    regexp_topics: true
    consumer_group: ${GROUP:kyma-connect-debezium}
    until: ${UNTIL:forever} # caught_up exits once the backlog is committed
    format: debezium # use json if a processor reads the records before debezium_mongo

pipeline:
  processors:
    - debezium_mongo:
        form: ${FORM:auto} # envelope, or unwrapped if the connector uses ExtractNewDocumentState
        # Set skip if the connector has its default capture.mode, change_streams_update_full.
        missing_document: ${MISSING_DOCUMENT:error}
        format: ${FORMAT:bson}
    - kyma_flatten:
        flatten_depth: 2
    - schema_evolve:
        cache: state

output:
  kyma_extent:
    warehouse: ${WAREHOUSE:./warehouse}

cache_resources:
  - label: state
    kyma_state:
      warehouse: ${WAREHOUSE:./warehouse}

http:
  enabled: false
