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
        - (*github.com/tenure/tenure/server.Member).Close
        - (*archive/zip.ReadCloser).Close
        - (io/fs.File).Close
        - (*google.golang.org/grpc.ClientConn).Close
        - (*database/sql.DB).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (net.Conn).Close
        - (net.Listener).Close
        - (*crypto/tls.Conn).Close
    # Imports point down only: see docs/inside/architecture.md. Each rule lists what a layer
    # may not import.
    depguard:
      rules:
        no-etcd-server:
          files: ["!$test", "!**/store/embedded/*.go", "!**/internal/testkit/*.go", "!**/examples/**", "!**/internal/cli/*.go", "!**/internal/host/*.go", "!**/server/*.go", "!**/internal/tools/**"]
          deny:
            - {pkg: github.com/tenure/tenure/server, desc: it links etcd's server}
            - {pkg: github.com/tenure/tenure/internal/host, desc: it links etcd's server}
            - {pkg: go.etcd.io/etcd/server, desc: only internal/host and its users link etcd's server}
            - {pkg: github.com/tenure/tenure/store/embedded, desc: it links etcd's server}
            - {pkg: github.com/tenure/tenure/internal/testkit, desc: it links etcd's server}
        no-drivers:
          files: ["!$test", "!**/internal/cli/database.go", "!**/postgres/*.go", "!**/internal/testkit/**", "!**/examples/**", "!**/internal/tools/**"]
          deny:
            - {pkg: github.com/jackc/pgx, desc: the library takes its user's handle}
            - {pkg: modernc.org/sqlite, desc: the library takes its user's handle}
        lease:
          files: ["**/lease/*.go", "!$test"]
          deny:
            - {pkg: github.com/tenure/tenure/internal/kv$, desc: imports point down}
            - &store {pkg: github.com/tenure/tenure/store, desc: imports point down}
            - &election {pkg: github.com/tenure/tenure/election, desc: imports point down}
            - &scheduler {pkg: github.com/tenure/tenure/scheduler, desc: imports point down}
            - &webhook {pkg: github.com/tenure/tenure/webhook, desc: imports point down}
        foundations:
          files: ["**/internal/**", "!**/internal/jobs/**", "!**/internal/hooks/**", "!**/internal/archiver/**", "!**/internal/testkit/**", "!**/internal/runner/**", "!**/internal/host/*.go", "!**/internal/service/**", "!**/internal/httpapi/**", "!**/internal/gateway/**", "!**/internal/portal/**", "!**/internal/cli/**", "!**/internal/tools/**", "!$test"]
          deny:
            - *store
            - *election
            - *scheduler
            - *webhook
            - &jobs {pkg: github.com/tenure/tenure/internal/jobs, desc: imports point down}
            - &hooks {pkg: github.com/tenure/tenure/internal/hooks, desc: imports point down}
        store:
          files: ["**/store/**", "!$test"]
          deny: [*election, *scheduler, *webhook, *jobs, *hooks]
        election:
          files: ["**/election/**", "**/compactor/**", "!$test"]
          deny: [*scheduler, *webhook, *jobs, *hooks]
        jobs:
          files: ["**/internal/jobs/**", "!$test"]
          deny: [*scheduler, *webhook, *hooks]
        hooks:
          files: ["**/internal/hooks/**", "!$test"]
          deny: [*scheduler, *webhook, *jobs]
        schemas:
          files: ["**/internal/*/schema/*.go", "!$test"]
          deny: [*store, *election]
        pure-cores:
          files: ["**/internal/jobs/dispatch/*.go", "**/internal/hooks/deliver/*.go", "!$test"]
          list-mode: strict
          allow:
            - cmp
            - fmt
            - hash/fnv
            - iter
            - maps
            - math$
            - slices
            - strconv
            - strings
            - time
            - github.com/tenure/tenure/internal/base/backoff
            - github.com/tenure/tenure/internal/cron
            - github.com/tenure/tenure/internal/base/stamp
            - github.com/tenure/tenure/internal/history$
            - github.com/tenure/tenure/internal/payload
            - github.com/tenure/tenure/internal/jobs/schema
            - github.com/tenure/tenure/internal/hooks/schema
        leader:
          files: ["**/internal/jobs/leader/*.go"]
          deny:
            - {pkg: github.com/tenure/tenure/internal/jobs/worker, desc: a leader sees workers only in etcd}
            - {pkg: github.com/tenure/tenure/internal/jobs/handler, desc: a leader sees workers only in etcd}
        worker:
          files: ["**/internal/jobs/worker/*.go", "**/internal/jobs/handler/*.go"]
          deny:
            - *election
            - {pkg: github.com/tenure/tenure/internal/jobs/leader, desc: a worker sees its leader only in etcd}
            - {pkg: github.com/tenure/tenure/internal/jobs/dispatch, desc: a worker sees its leader only in etcd}
        topic:
          files: ["**/internal/hooks/topic/*.go"]
          deny:
            - {pkg: github.com/tenure/tenure/internal/hooks/sender, desc: the two leaders meet only in etcd}
            - {pkg: github.com/tenure/tenure/internal/hooks/deliver, desc: the two leaders meet only in etcd}
        sender:
          files: ["**/internal/hooks/sender/*.go"]
          deny:
            - {pkg: github.com/tenure/tenure/internal/hooks/topic, desc: the two leaders meet only in etcd}
        scheduler:
          files: ["**/scheduler/**", "!$test"]
          deny:
            - *webhook
            - *hooks
            - &workflow {pkg: github.com/tenure/tenure/workflow, desc: imports point down}
        workflow:
          files: ["**/workflow/**", "!**/examples/**", "!$test"]
          deny: [*webhook, *hooks]
        below-workflow:
          files: ["**/internal/jobs/**", "**/internal/hooks/**", "**/webhook/**", "**/election/**", "**/store/**", "!$test"]
          deny: [*workflow]
        webhook:
          files: ["**/webhook/**", "!$test"]
          deny: [*scheduler, *jobs]
        library:
          files: ["**/lease/**", "**/store/**", "**/election/**", "**/compactor/**", "**/scheduler/**", "**/workflow/**", "**/httpjob/**", "**/webhook/**", "**/internal/**", "!**/internal/runner/builtin/*.go", "!**/internal/service/**", "!**/internal/httpapi/**", "!**/internal/gateway/**", "!**/internal/portal/**", "!**/internal/cli/**", "!**/internal/tools/**", "!$test"]
          deny:
            - {pkg: github.com/tenure/tenure/admin, desc: imports point down}
            - {pkg: github.com/tenure/tenure/api, desc: imports point down}
            - {pkg: github.com/tenure/tenure/internal/service, desc: imports point down}
            - {pkg: go.opentelemetry.io/otel/sdk, desc: the library uses only the API}
        front-ends:
          files: ["**/internal/httpapi/*.go", "!$test"]
          deny: [*store, *scheduler, *webhook, *workflow, *jobs, *hooks]
        checker:
          files: ["**/internal/tools/faults/check/*.go"]
          deny:
            - {pkg: github.com/tenure/tenure, desc: the checker shares no logic with the library}
        receive:
          files: ["**/webhook/receive/*.go", "**/internal/hooks/signature/*.go", "!$test"]
          deny:
            - {pkg: go.etcd.io, desc: a receiver needs no etcd}
            - {pkg: github.com/tenure/tenure/internal/kv, desc: a receiver needs no etcd}
            - *store
            - *webhook
  exclusions:
    rules:
      - {path: _test\.go, text: "dot-imports|ST1001"} # the test kit
      - {linters: [unused], text: "opaque[A-Z]"} # such a field is read through a conversion to kv.Opaque
      - {path: "^examples/|example_\\w*test\\.go", linters: [errcheck], source: "defer "}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tenure/tenure]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
