version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usetesting
    - wastedassign
  settings:
    # Imports run one way: client → domain → engine → {record, throttle, apiclient} → outbox.
    depguard:
      rules:
        outbox:
          files: ["**/outbox/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        leaves:
          files: ["**/internal/record/*.go", "**/internal/throttle/*.go", "**/internal/apiclient/*.go", "**/outbox/bolt/*.go", "**/outbox/postgres/*.go", "!$test"]
          deny:
            - pkg: github.com/waqargo/waqar-go/internal/engine
            - pkg: github.com/waqargo/waqar-go/internal/domain
            - pkg: github.com/waqargo/waqar-go/client
        engine:
          files: ["**/internal/engine/*.go", "!$test"]
          deny:
            - pkg: github.com/waqargo/waqar-go/internal/domain
            - pkg: github.com/waqargo/waqar-go/internal/openapi
            - pkg: github.com/waqargo/waqar-go/client
            - pkg: github.com/waqargo/waqar-go/gen
            - pkg: github.com/waqargo/waqar-go/outbox/bolt
            - pkg: github.com/waqargo/waqar-go/outbox/postgres
        domain:
          files: ["**/internal/domain/*.go", "!$test"]
          deny:
            - pkg: github.com/waqargo/waqar-go/client
            - pkg: github.com/waqargo/waqar-go/internal/admin
            - pkg: github.com/waqargo/waqar-go/outbox/bolt
            - pkg: github.com/waqargo/waqar-go/outbox/postgres
    errcheck:
      # A failure to print to a terminal cannot be reported.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
