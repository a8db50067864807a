version: "2"
run:
  build-tags: [disable_grpc_modules, soak, interop]
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - revive
    - rowserrcheck
    - sqlclosecheck
    - testifylint
    - unconvert
    - unparam
  settings:
    depguard:
      # A group imports only the groups before it. docs/architecture.md lists the groups.
      rules:
        base:
          files: ["**/internal/base/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/encoding
            - pkg: github.com/kyma-connect/kyma-connect/internal/change
            - pkg: github.com/kyma-connect/kyma-connect/internal/schema
            - pkg: github.com/kyma-connect/kyma-connect/internal/mongodb
            - pkg: github.com/kyma-connect/kyma-connect/internal/storage
            - pkg: github.com/kyma-connect/kyma-connect/internal/sql
            - pkg: github.com/kyma-connect/kyma-connect/internal/connect
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
            - pkg: github.com/redpanda-data/benthos
        encoding:
          files: ["**/internal/encoding/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/change
            - pkg: github.com/kyma-connect/kyma-connect/internal/schema
            - pkg: github.com/kyma-connect/kyma-connect/internal/mongodb
            - pkg: github.com/kyma-connect/kyma-connect/internal/storage
            - pkg: github.com/kyma-connect/kyma-connect/internal/sql
            - pkg: github.com/kyma-connect/kyma-connect/internal/connect
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
            - pkg: github.com/redpanda-data/benthos
        change:
          files: ["**/internal/change/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/schema
            - pkg: github.com/kyma-connect/kyma-connect/internal/mongodb
            - pkg: github.com/kyma-connect/kyma-connect/internal/storage
            - pkg: github.com/kyma-connect/kyma-connect/internal/sql
            - pkg: github.com/kyma-connect/kyma-connect/internal/connect
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
            - pkg: github.com/redpanda-data/benthos
        schema:
          files: ["**/internal/schema/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/mongodb
            - pkg: github.com/kyma-connect/kyma-connect/internal/storage
            - pkg: github.com/kyma-connect/kyma-connect/internal/sql
            - pkg: github.com/kyma-connect/kyma-connect/internal/connect
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
            - pkg: github.com/redpanda-data/benthos
        mongodb:
          files: ["**/internal/mongodb/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/storage
            - pkg: github.com/kyma-connect/kyma-connect/internal/sql
            - pkg: github.com/kyma-connect/kyma-connect/internal/connect
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
            - pkg: github.com/redpanda-data/benthos
        storage:
          files: ["**/internal/storage/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/mongodb
            - pkg: github.com/kyma-connect/kyma-connect/internal/sql
            - pkg: github.com/kyma-connect/kyma-connect/internal/connect
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
            - pkg: github.com/redpanda-data/benthos
        sql:
          files: ["**/internal/sql/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/connect
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
            - pkg: github.com/redpanda-data/benthos
        connect:
          files: ["**/internal/connect/**", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/sql
            - pkg: github.com/kyma-connect/kyma-connect/internal/cli
        message:
          files: ["**/internal/connect/message/*.go", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/storage
        checkpoint-readers:
          files: ["**/internal/cli/verify/*.go", "**/output/*.go", "!$test"]
          deny:
            - pkg: github.com/kyma-connect/kyma-connect/internal/mongodb/cdc
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      locale: US
    testifylint:
      disable:
        # The tests need exact equality, and the suggested assertions round numbers.
        - float-compare
        - encoded-compare
  exclusions:
    presets:
      - std-error-handling
    rules:
      # These tests are outside their package only because the oracle imports it.
      - path: internal/(change|encoding|schema/flatten)/.*_test\.go
        text: dot-imports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gci
    - gofmt
  settings:
    gci:
      sections: [standard, default, localmodule]
