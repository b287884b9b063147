package: gen
output: waqar.gen.go
generate:
  models: true
  client: true
compatibility:
  always-prefix-enum-values: true
output-options:
  # Without this, a one-field patch sends null for every other nullable field and erases them.
  nullable-type: true
  name-normalizer: ToCamelCaseWithInitialisms
  type-mapping:
    string:
      formats:
        uuid:
          type: waqar.ID
additional-imports:
  - alias: waqar
    package: github.com/waqargo/waqar-go
