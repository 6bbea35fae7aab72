version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Closes that can say nothing new, and prints whose writer reports at its flush.
      exclude-functions:
        - (io.Closer).Close
        - (*os.File).Close
        - (*go.etcd.io/etcd/client/v3.Client).Close
        - (*github.com/tenure/tenure/store/embedded.Etcd).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (net.Conn).Close
        - (net.Listener).Close
        - (*crypto/tls.Conn).Close
    # Imports point down only: see docs/architecture.md. Each rule lists what a layer
    # may not import.
    depguard:
      rules:
        no-etcd-server:
          files: ["!$test", "!**/store/embedded/*.go", "!**/internal/testkit/*.go", "!**/examples/**", "!**/cmd/**", "!**/internal/tools/**"]
          deny:
            - {pkg: go.etcd.io/etcd/server, desc: only store/embedded links etcd's server}
            - {pkg: github.com/tenure/tenure/store/embedded, desc: it links etcd's server}
            - {pkg: github.com/tenure/tenure/internal/testkit, desc: it links etcd's server}
        lease:
          files: ["**/lease/*.go", "!$test"]
          deny:
            - {pkg: github.com/tenure/tenure/internal/kv, desc: imports point down}
            - &store {pkg: github.com/tenure/tenure/store, desc: imports point down}
            - &election {pkg: github.com/tenure/tenure/election, desc: imports point down}
            - &scheduler {pkg: github.com/tenure/tenure/scheduler, desc: imports point down}
            - &webhook {pkg: github.com/tenure/tenure/webhook, desc: imports point down}
        internal:
          files: ["**/internal/**", "!$test", "!**/internal/testkit/*.go", "!**/internal/jobs/handler/*.go", "!**/internal/jobs/worker/*.go", "!**/internal/jobs/leader/*.go", "!**/internal/hooks/topic/*.go", "!**/internal/hooks/sender/*.go", "!**/internal/wire/*.go", "!**/internal/health/*.go", "!**/internal/tools/**"]
          deny: [*store, *election, *scheduler, *webhook]
        store:
          files: ["**/store/**", "**/internal/jobs/handler/*.go", "**/internal/jobs/worker/*.go", "!$test"]
          deny: [*election, *scheduler, *webhook]
        election:
          files: ["**/election/**", "**/compactor/**", "**/internal/jobs/**", "**/internal/hooks/**", "!$test"]
          deny: [*scheduler, *webhook]
        scheduler:
          files: ["**/scheduler/**", "!$test"]
          deny: [*webhook]
        webhook:
          files: ["**/webhook/**", "!$test"]
          deny: [*scheduler]
        library:
          files: ["**/lease/**", "**/store/**", "**/election/**", "**/compactor/**", "**/scheduler/**", "**/webhook/**", "**/internal/**", "!**/internal/health/*.go", "!**/internal/tools/**", "!$test"]
          deny:
            - {pkg: github.com/tenure/tenure/admin, desc: imports point down}
            - {pkg: github.com/tenure/tenure/internal/wire, desc: imports point down}
            - {pkg: go.opentelemetry.io/otel/sdk, desc: the library uses only the API}
        checker:
          files: ["**/internal/tools/faults/check/*.go"]
          deny:
            - {pkg: github.com/tenure/tenure, desc: the checker shares no logic with the library}
        receive:
          files: ["**/webhook/receive/*.go", "**/internal/signature/*.go", "!$test"]
          deny:
            - {pkg: go.etcd.io, desc: a receiver needs no etcd}
            - {pkg: github.com/tenure/tenure/internal/kv, desc: a receiver needs no etcd}
            - *store
            - *webhook
  exclusions:
    rules:
      - {path: _test\.go, text: "dot-imports|ST1001"} # the test kit
      - {path: "^examples/|example_test\\.go", linters: [errcheck], source: "defer "}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tenure/tenure]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
